// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!a = tensor<4x!quant.uniform<u8:f32, 0.5:3>>
!b = tensor<4x!quant.uniform<i8:f32, 0.25>>

// CHECK-LABEL: @binary(
// CHECK-SAME: %[[A:.+]]: tensor<?x1xf32>, %[[B:.+]]: tensor<3xf32>
// CHECK: qnn.add %[[A]], %[[B]] : (tensor<?x1xf32>, tensor<3xf32>) -> tensor<?x3xf32>
// CHECK: qnn.sub %[[B]], %[[A]]
// CHECK: qnn.mul %[[A]], %[[B]]
// CHECK: qnn.div %[[A]], %[[B]]
// CHECK: qnn.max %[[A]], %[[B]]
// CHECK: qnn.min %[[A]], %[[B]]
func.func @binary(%a: tensor<?x1xf32>, %b: tensor<3xf32>) {
  %0 = qnn.add %a, %b : (tensor<?x1xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  %1 = qnn.sub %b, %a : (tensor<3xf32>, tensor<?x1xf32>) -> tensor<?x3xf32>
  %2 = qnn.mul %a, %b : (tensor<?x1xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  %3 = qnn.div %a, %b : (tensor<?x1xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  %4 = qnn.max %a, %b : (tensor<?x1xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  %5 = qnn.min %a, %b : (tensor<?x1xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  return
}

// CHECK-LABEL: @unary
// CHECK: %[[A:.+]] = qnn.sqrt %{{.+}} : tensor<?xf32>
// CHECK: %[[B:.+]] = qnn.exp %[[A]]
// CHECK: %[[C:.+]] = qnn.tanh %[[B]]
// CHECK: %[[D:.+]] = qnn.sigmoid %[[C]]
// CHECK: %[[E:.+]] = qnn.relu %[[D]]
// CHECK: %[[F:.+]] = qnn.clip %[[E]] min 0xFFF0000000000000 max 6.000000e+00
// CHECK: qnn.cast %[[F]] : tensor<?xf32> to tensor<?xui8>
func.func @unary(%x: tensor<?xf32>) {
  %0 = qnn.sqrt %x : tensor<?xf32>
  %1 = qnn.exp %0 : tensor<?xf32>
  %2 = qnn.tanh %1 : tensor<?xf32>
  %3 = qnn.sigmoid %2 : tensor<?xf32>
  %4 = qnn.relu %3 : tensor<?xf32>
  %5 = qnn.clip %4 min 0xFFF0000000000000 max 6.0 : tensor<?xf32>
  %6 = qnn.cast %5 : tensor<?xf32> to tensor<?xui8>
  return
}

// CHECK-LABEL: @quantized
// CHECK: %[[SUM:.+]] = qnn.add {{.*}} -> tensor<4x!quant.uniform<u8:f32, 5.000000e-01:3>>
// CHECK: %[[RELU:.+]] = qnn.relu %[[SUM]]
// CHECK: qnn.clip %[[RELU]] min 3.000000e+00 max 2.550000e+02
func.func @quantized(%a: !a, %b: !b) {
  %0 = qnn.add %a, %b : (!a, !b) -> !a
  %1 = qnn.relu %0 : !a
  %2 = qnn.clip %1 min 3.0 max 255.0 : !a
  return
}
