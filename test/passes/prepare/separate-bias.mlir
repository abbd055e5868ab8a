// RUN: qopt %s --qopt-separate-bias | FileCheck %s
// RUN: qopt %s --qopt-separate-bias --canonicalize | FileCheck %s

!t = tensor<2x2xf32>

// CHECK-LABEL: @channels_first
// CHECK: %[[P:.+]] = qnn.conv %arg0, %arg1 channels_first :
// CHECK: %[[B:.+]] = qnn.reshape %arg2 : tensor<3xf32> -> tensor<3x1x1xf32>
// CHECK: %[[Y:.+]] = qnn.add %[[P]], %[[B]] {qnn.name = "y", qnn.range =
// CHECK: return %[[Y]]
func.func @channels_first(%x: tensor<?x2x4x4xf32>, %w: tensor<3x2x1x1xf32>, %b: tensor<3xf32>)
    -> tensor<?x3x4x4xf32> {
  %y = qnn.conv %x, %w, %b channels_first {qnn.name = "y", qnn.range = array<f32: 0.0, 1.0>}
      : (tensor<?x2x4x4xf32>, tensor<3x2x1x1xf32>, tensor<3xf32>) -> tensor<?x3x4x4xf32>
  return %y : tensor<?x3x4x4xf32>
}

// CHECK-LABEL: @step_stays_on_the_layer
// CHECK-NEXT: %[[P:.+]] = qnn.dense %arg0, %arg0 {qnn.slice_step = 1 : i64}
// CHECK-NEXT: qnn.add %[[P]], %arg1 :
func.func @step_stays_on_the_layer(%x: !t, %b: tensor<2xf32>) -> !t {
  %y = qnn.dense %x, %x, %b {qnn.slice_step = 1} : (!t, !t, tensor<2xf32>) -> !t
  return %y : !t
}

!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
!b = tensor<2x!quant.uniform<i32:f32, 0.25>>

// Rounding the product to 8 bits before the add would change the result.
// CHECK-LABEL: @quantized
// CHECK-NEXT: %[[P:.+]] = qnn.dense %arg0, %arg0 : {{.*}} -> tensor<2x2x!quant.uniform<i32:f32, 2.500000e-01>>
// CHECK-NEXT: qnn.add %[[P]], %arg1 : {{.*}} -> tensor<2x2x!quant.uniform<i8:f32, 5.000000e-01>>
func.func @quantized(%x: !q, %b: !b) -> !q {
  %y = qnn.dense %x, %x, %b : (!q, !q, !b) -> !q
  return %y : !q
}

// CHECK-LABEL: @no_bias
// CHECK-NEXT: %[[Y:.+]] = qnn.dense %arg0, %arg0 {qnn.name = "y"}
// CHECK-NEXT: return %[[Y]]
func.func @no_bias(%x: !t) -> !t {
  %y = qnn.dense %x, %x {qnn.name = "y"} : (!t, !t) -> !t
  return %y : !t
}
