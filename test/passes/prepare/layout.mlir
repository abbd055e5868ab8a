// RUN: qopt %s --qopt-layout | FileCheck %s --implicit-check-not=qnn.transpose --implicit-check-not=channels_first

!x = tensor<?x2x4x5xf32>
!w = tensor<3x2x1x1xf32>
!y = tensor<?x3x4x5xf32>

// CHECK-LABEL: @transposes_cancel
// CHECK: %[[X:.+]] = qnn.transpose %arg0 [0, 2, 3, 1]
// CHECK: %[[W:.+]] = qnn.transpose %arg1 [0, 2, 3, 1]
// CHECK: %[[CONV:.+]] = qnn.conv %[[X]], %[[W]] {qnn.name = "c"} : {{.*}} -> tensor<?x4x5x3xf32>
// CHECK: %[[RELU:.+]] = qnn.relu %[[CONV]]
// CHECK: %[[SUM:.+]] = qnn.add %[[RELU]], %[[CONV]]
// CHECK: %[[POOL:.+]] = qnn.max_pool %[[SUM]] window [2, 1]
// CHECK: %[[Y:.+]] = qnn.transpose %[[POOL]] [0, 3, 1, 2]
// CHECK: return %[[Y]]
func.func @transposes_cancel(%x: !x, %w: !w) -> tensor<?x3x3x5xf32> {
  %0 = qnn.conv %x, %w channels_first {qnn.name = "c"} : (!x, !w) -> !y
  %1 = qnn.relu %0 : !y
  %2 = qnn.add %1, %0 : (!y, !y) -> !y
  %3 = qnn.max_pool %2 window [2, 1] channels_first : !y -> tensor<?x3x3x5xf32>
  return %3 : tensor<?x3x3x5xf32>
}

!a = tensor<1x2x4xf32>
!b = tensor<1x2x5xf32>
!v = tensor<2xf32>

// CHECK-LABEL: @axes_follow
// CHECK: qnn.transpose %arg0 [0, 2, 1]
// CHECK: qnn.pad {{.*}} low [0, 1, 0] high [0, 0, 0]
// CHECK: qnn.batch_norm %{{.+}}, %arg1, %arg1, %arg1, %arg1 axis 2
// CHECK: qnn.softmax {{.*}} axis 1
// CHECK: qnn.concat {{.*}} axis 2
// CHECK: %[[S:.+]] = qnn.slice {{.*}} axes [2] starts [1]
// CHECK: qnn.transpose %[[S]] [0, 2, 1]
func.func @axes_follow(%x: !a, %v: !v) -> !b {
  %0 = qnn.max_pool %x window [1] channels_first : !a -> !a
  %1 = qnn.pad %0 low [0, 0, 1] high [0, 0, 0] fill 0.0 : !a -> !b
  %2 = qnn.batch_norm %1, %v, %v, %v, %v axis 1 epsilon 0.0 : (!b, !v, !v, !v, !v) -> !b
  %3 = qnn.softmax %2 axis 2 : !b
  %4 = qnn.concat %3, %1 axis 1 : (!b, !b) -> tensor<1x4x5xf32>
  %5 = qnn.slice %4 axes [1] starts [1] ends [3] : tensor<1x4x5xf32> -> !b
  return %5 : !b
}

// A reshape depends on the order of the elements.
// CHECK-LABEL: @stops_at_reshape
// CHECK: qnn.transpose %arg0
// CHECK: %[[POOL:.+]] = qnn.max_pool
// CHECK: %[[BACK:.+]] = qnn.transpose %[[POOL]] [0, 2, 1]
// CHECK: qnn.reshape %[[BACK]]
func.func @stops_at_reshape(%x: !a) -> tensor<8xf32> {
  %0 = qnn.max_pool %x window [1] channels_first : !a -> !a
  %1 = qnn.reshape %0 : !a -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK-LABEL: @already_channels_last
// CHECK-NEXT: %[[POOL:.+]] = qnn.max_pool %arg0
// CHECK-NEXT: return %[[POOL]]
func.func @already_channels_last(%x: !a) -> !a {
  %0 = qnn.max_pool %x window [1] : !a -> !a
  return %0 : !a
}

// CHECK-LABEL: @computed_weights_become_a_matmul
// CHECK: %[[RHS:.+]] = qnn.transpose %arg1 [1, 0]
// CHECK: %[[PRODUCT:.+]] = qnn.matmul %arg0, %[[RHS]]
// CHECK: qnn.add %[[PRODUCT]], %arg2 {qnn.name = "y"}
func.func @computed_weights_become_a_matmul(%x: !a, %w: tensor<5x4xf32>, %b: tensor<5xf32>) -> !b {
  %0 = qnn.dense %x, %w, %b {qnn.name = "y"} : (!a, tensor<5x4xf32>, tensor<5xf32>) -> !b
  return %0 : !b
}

// CHECK-LABEL: @only_constant_matrices_become_dense
// CHECK: %[[W:.+]] = qnn.transpose %{{.+}} [1, 0]
// CHECK: qnn.dense %arg0, %[[W]] {qnn.name = "y"}
// CHECK: qnn.matmul %arg0, %arg1
func.func @only_constant_matrices_become_dense(%x: !a, %z: tensor<4x5xf32>) -> (!b, !b) {
  %w = qnn.constant dense<1.0> : tensor<4x5xf32>
  %0 = qnn.matmul %x, %w {qnn.name = "y"} : (!a, tensor<4x5xf32>) -> !b
  %1 = qnn.matmul %x, %z : (!a, tensor<4x5xf32>) -> !b
  return %0, %1 : !b, !b
}
