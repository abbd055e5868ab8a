// RUN: qopt %s --qopt-quantize-blocks | FileCheck %s
// RUN: qopt %s --qopt-quantize-blocks --qopt-expand-blocks | FileCheck %s --check-prefix=FLOAT
// RUN: qopt %s --qopt-quantize-blocks --qopt-lower-to-linalg | FileCheck %s --check-prefix=KERNEL

// The range from -1 to 2.75 is 15 steps of 0.25, with 0 at the fifth level. 16000
// is the upper half of 0.25.
// CHECK-DAG: %[[VALUES:.+]] = qnn.constant dense<{{.+}}240, 100, 136, 136
// CHECK-DAG: %[[SCALE:.+]] = qnn.constant dense<16000> : tensor<1x1xui16>
// CHECK-DAG: %[[POINT:.+]] = qnn.constant dense<4> : tensor<1x1xui8>
// CHECK: qnn.block_dense %arg0, %[[VALUES]], %[[SCALE]], %[[POINT]] bits 4 block 32 columns 4

// FLOAT: %[[WEIGHTS:.+]] = qnn.constant dense<{{..}}-1.000000e+00, 2.750000e+00, 0.000000e+00, 5.000000e-01]]>
// FLOAT: qnn.dense %arg0, %[[WEIGHTS]]

// KERNEL: kernel.block_dense {{.+}} tensor<2x4xf32>, tensor<1x4x16x4xi8>, tensor<1x1x16xi16>, tensor<2x1xf32>
func.func @layer(%x: tensor<2x4xf32>) -> tensor<2x1xf32>
    attributes {qnn.recipe = {block_size = 32, weight_bits = 4}} {
  %w = qnn.constant dense<[[-1.0, 2.75, 0.0, 0.5]]> : tensor<1x4xf32>
  %y = qnn.dense %x, %w : (tensor<2x4xf32>, tensor<1x4xf32>) -> tensor<2x1xf32>
  return %y : tensor<2x1xf32>
}
