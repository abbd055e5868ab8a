// RUN: %write_npz %t.npz x=3x2:1,2,0,4,1.2,2.2
// RUN: qopt-run %s --input=%t.npz | FileCheck %s --check-prefix=FLOAT
// RUN: qopt %s --qopt-quantize -o %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s --check-prefix=INT8
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s --check-prefix=INT8

!t = tensor<?x2xf32>
!w = tensor<2x2xf32>

// The first two samples stay on the grids, with hidden values [31.25, 0] and
// [0, 0]. The third rounds to the first, from the hidden values [37.45, 0].
// FLOAT: [3968.75, -62.5, 0, 0, 4756.15, -74.9]
// INT8: [3968.75, -62.5, 0, 0, 3968.75, -62.5]
func.func @main(%x: !t {qnn.name = "x", qnn.range = array<f32: -10.0, 117.5>}) -> !t {
  %w1 = qnn.constant dense<[[31.75, -0.75], [0.0, -63.5]]> : !w
  %b = qnn.constant dense<[1.0, -2.5]> : tensor<2xf32>
  %w2 = qnn.constant dense<[[127.0, 0.0], [-2.0, 127.0]]> : !w
  %0 = qnn.dense %x, %w1, %b : (!t, !w, tensor<2xf32>) -> !t
  %1 = qnn.relu %0 {qnn.range = array<f32: 0.0, 63.75>} : !t
  %2 = qnn.dense %1, %w2 : (!t, !w) -> !t
  return %2 : !t
}
