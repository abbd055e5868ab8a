// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

// CHECK-LABEL: @annotated
// CHECK-SAME: {qnn.name = "x", qnn.range = array<f32: -1.000000e+00, 2.000000e+00>}
// CHECK-SAME: -> (tensor<2x2xf32> {qnn.name = "y"})
// CHECK: qnn.dense {{.*}} {qnn.float_reason = "why", qnn.name = "y", qnn.slice_step = 1 : i64}
func.func @annotated(%x: tensor<2x2xf32> {qnn.name = "x", qnn.range = array<f32: -1.0, 2.0>})
    -> (tensor<2x2xf32> {qnn.name = "y"}) {
  %y = qnn.dense %x, %x {qnn.name = "y", qnn.slice_step = 1, qnn.float_reason = "why"}
      : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
