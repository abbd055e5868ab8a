// RUN: %write_npz %t.npz x=2x2:-10,0,1,117.5
// RUN: qopt-quantize %s --calibration=%t.npz --min-sqnr=0 --table=%t.json -o %t.mlir
// RUN: qopt %s --qopt-prepare --qopt-apply-table=table=%t.json | FileCheck %s --implicit-check-not=!quant
// RUN: qopt %s --qopt-apply-table | FileCheck %s --check-prefix=NONE
// RUN: sed 's/dense<3.0>/dense<4.0>/' %s | not qopt --qopt-prepare --qopt-apply-table=table=%t.json 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OTHER

// NONE-NOT: qnn.range
// OTHER: error: the calibration table is for

!t = tensor<1x2xf32>

// The two samples give 3 * (-10 + 0) and 3 * (1 + 117.5).
// CHECK: func.func @main({{.*}}qnn.range = array<f32: -1.000000e+01, 1.175000e+02>
// CHECK: qnn.dense {{.*}}qnn.range = array<f32: -3.000000e+01, 3.555000e+02>
func.func @main(%x: !t {qnn.name = "x"}) -> !t {
  %w = qnn.constant dense<3.0> : tensor<2x2xf32>
  %y = qnn.dense %x, %w : (!t, tensor<2x2xf32>) -> !t
  return %y : !t
}
