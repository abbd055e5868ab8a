// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!x = !quant.uniform<u8:f32, 0.5:3>
!w = !quant.uniform<i8:f32:0, {0.5, 0.25}>
!acc = !quant.uniform<i32:f32:3, {0.25, 0.125}>

// CHECK-LABEL: @conv(
// CHECK-SAME: %[[X:.+]]: tensor<?x9x9x4xf32>, %[[W:.+]]: tensor<6x3x3x2xf32>, %[[B:.+]]: tensor
// CHECK: qnn.conv %[[X]], %[[W]], %[[B]] strides [2, 1] dilations [1, 2] pads [1, 0, 1, 2] groups 2
// CHECK-SAME: -> tensor<?x5x7x6xf32>
func.func @conv(%x: tensor<?x9x9x4xf32>, %w: tensor<6x3x3x2xf32>, %b: tensor<6xf32>) {
  %y = qnn.conv %x, %w, %b groups 2 pads [1, 0, 1, 2] strides [2, 1] dilations [1, 2]
      : (tensor<?x9x9x4xf32>, tensor<6x3x3x2xf32>, tensor<6xf32>) -> tensor<?x5x7x6xf32>
  return
}

// CHECK-LABEL: @conv_1d_channels_first
// CHECK: qnn.conv %{{[^,]+}}, %{{[^,]+}} channels_first : {{.*}} -> tensor<1x6x?xf32>
func.func @conv_1d_channels_first(%x: tensor<1x4x?xf32>, %w: tensor<6x4x3xf32>) {
  %y = qnn.conv %x, %w channels_first : (tensor<1x4x?xf32>, tensor<6x4x3xf32>) -> tensor<1x6x?xf32>
  return
}

// CHECK-LABEL: @conv_quantized
// CHECK: qnn.conv {{.*}} : (tensor<1x4x4x3x!quant.uniform<u8:f32, 5.000000e-01:3>>,
// CHECK-SAME: tensor<2x1x1x3x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>)
// CHECK-SAME: -> tensor<1x4x4x2x!quant.uniform<i32:f32:3, {2.500000e-01,1.250000e-01}>>
func.func @conv_quantized(%x: tensor<1x4x4x3x!x>, %w: tensor<2x1x1x3x!w>) {
  %y = qnn.conv %x, %w : (tensor<1x4x4x3x!x>, tensor<2x1x1x3x!w>) -> tensor<1x4x4x2x!acc>
  return
}

// CHECK-LABEL: @dense(
// CHECK-SAME: %[[X:.+]]: tensor<?x5x8xf32>, %[[W:.+]]: tensor<3x8xf32>, %[[B:.+]]: tensor
// CHECK: qnn.dense %[[X]], %[[W]], %[[B]] : {{.*}} -> tensor<?x5x3xf32>
func.func @dense(%x: tensor<?x5x8xf32>, %w: tensor<3x8xf32>, %b: tensor<3xf32>) {
  %y = qnn.dense %x, %w, %b
      : (tensor<?x5x8xf32>, tensor<3x8xf32>, tensor<3xf32>) -> tensor<?x5x3xf32>
  return
}

// CHECK-LABEL: @matmul_broadcasts
// CHECK: qnn.matmul {{.*}} -> tensor<7x5x2x4xf32>
func.func @matmul_broadcasts(%a: tensor<7x1x2x3xf32>, %b: tensor<5x3x4xf32>) {
  %y = qnn.matmul %a, %b : (tensor<7x1x2x3xf32>, tensor<5x3x4xf32>) -> tensor<7x5x2x4xf32>
  return
}
