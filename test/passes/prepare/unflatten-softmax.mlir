// RUN: qopt %s --qopt-unflatten-softmax | FileCheck %s

// CHECK-LABEL: @last_axis
// CHECK-NEXT: %[[Y:.*]] = qnn.softmax %arg0 axis 2 {qnn.name = "y"} : tensor<?x3x4xf32>
// CHECK-NEXT: return %[[Y]]
func.func @last_axis(%x: tensor<?x3x4xf32>) -> tensor<?x3x4xf32> {
  %rows = qnn.reshape %x : tensor<?x3x4xf32> -> tensor<?x4xf32>
  %weights = qnn.softmax %rows axis 1 : tensor<?x4xf32>
  %y = qnn.reshape %weights {qnn.name = "y"} : tensor<?x4xf32> -> tensor<?x3x4xf32>
  return %y : tensor<?x3x4xf32>
}

// CHECK-LABEL: @two_axes
// CHECK: qnn.softmax {{.*}} : tensor<2x12xf32>
func.func @two_axes(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %rows = qnn.reshape %x : tensor<2x3x4xf32> -> tensor<2x12xf32>
  %weights = qnn.softmax %rows axis 1 : tensor<2x12xf32>
  %y = qnn.reshape %weights : tensor<2x12xf32> -> tensor<2x3x4xf32>
  return %y : tensor<2x3x4xf32>
}
