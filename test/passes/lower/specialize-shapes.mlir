// RUN: qopt %s --qopt-specialize-shapes=shapes=2x9x? | FileCheck %s

!x = tensor<?x?x4xf32>
!any = tensor<?x?x?xf32>

// (9 + 1 + 2 - 5) / 2 + 1 positions.
// CHECK-LABEL: @contractions(
// CHECK-SAME: tensor<2x9x4xf32>) -> tensor<2x4x4xf32>
// CHECK: qnn.conv {{.*}} -> tensor<2x4x6xf32>
// CHECK: qnn.dense {{.*}} -> tensor<2x4x9xf32>
// CHECK: qnn.matmul {{.*}} -> tensor<2x4x4xf32>
func.func @contractions(%x: !x) -> !any {
  %w = qnn.constant dense<1.0> : tensor<6x3x2xf32>
  %v = qnn.constant dense<1.0> : tensor<9x6xf32>
  %0 = qnn.conv %x, %w strides [2] dilations [2] pads [1, 2] groups 2
      : (!x, tensor<6x3x2xf32>) -> !any
  %1 = qnn.dense %0, %v : (!any, tensor<9x6xf32>) -> !any
  %2 = qnn.matmul %1, %x : (!any, !x) -> !any
  return %2 : !any
}

// CHECK-LABEL: @pools(
// CHECK-SAME: -> (tensor<2x4x4xf32>, tensor<2x5x4xf32>, tensor<2x1x4xf32>, tensor<2x9x1xf32>)
func.func @pools(%x: !x) -> (!any, !any, !any, !any) {
  %0 = qnn.max_pool %x window [2] strides [2] : !x -> !any
  %1 = qnn.average_pool %x window [2] strides [2] ceil_mode : !x -> !any
  %2 = qnn.global_max_pool %x : !x -> !any
  %3 = qnn.global_average_pool %x channels_first : !x -> !any
  return %0, %1, %2, %3 : !any, !any, !any, !any
}

// CHECK-LABEL: @movement
// CHECK: qnn.pad {{.*}} -> tensor<2x12x4xf32>
// CHECK: qnn.slice {{.*}} -> tensor<2x3x4xf32>
// CHECK: qnn.concat {{.*}} -> tensor<2x12x4xf32>
// CHECK: qnn.transpose {{.*}} -> tensor<4x2x12xf32>
// CHECK: qnn.gather {{.*}} -> tensor<4x5x12xf32>
// CHECK: qnn.reshape {{.*}} -> tensor<40x6xf32>
func.func @movement(%x: !x) -> tensor<?x6xf32> {
  %i = qnn.constant dense<1> : tensor<5xi64>
  %0 = qnn.pad %x low [0, 1, 0] high [0, 2, 0] fill 0.0 : !x -> !any
  %1 = qnn.slice %0 axes [1] starts [-2] ends [0] steps [-4] : !any -> !any
  %2 = qnn.concat %1, %x axis 1 : (!any, !x) -> !any
  %3 = qnn.transpose %2 [2, 0, 1] : !any -> !any
  %4 = qnn.gather %3, %i axis 1 : (!any, tensor<5xi64>) -> !any
  %5 = qnn.reshape %4 : !any -> tensor<?x6xf32>
  return %5 : tensor<?x6xf32>
}

!q = tensor<?x?x4x!quant.uniform<u8:f32, 0.5>>

// CHECK-LABEL: @same_shape(
// CHECK-NOT: ?
// CHECK: return %{{.+}} : tensor<2x9x4x!quant.uniform<u8:f32, 5.000000e-01>>
func.func @same_shape(%x: !x) -> !q {
  %v = qnn.constant dense<1.0> : tensor<4xf32>
  %0 = qnn.add %v, %x : (tensor<4xf32>, !x) -> !x
  %1 = qnn.batch_norm %0, %v, %v, %v, %v axis 2 epsilon 0.0
      : (!x, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> !x
  %2 = qnn.softmax %1 axis 2 : !x
  %3 = qnn.quantize %2 : !x to !q
  %4 = qnn.relu %3 : !q
  return %4 : !q
}

// How exporters write a flatten that keeps the batch.
// CHECK-LABEL: @computed_shape
// CHECK-NEXT: %[[Y:.+]] = qnn.reshape %arg0 : tensor<2x9x4xf32> -> tensor<2x36xf32>
// CHECK-NEXT: return %[[Y]]
func.func @computed_shape(%x: !x) -> tensor<?x?xf32> {
  %rest = qnn.constant dense<-1> : tensor<1xi64>
  %s = qnn.shape_of %x : !x -> tensor<3xi64>
  %batch = qnn.slice %s axes [0] starts [0] ends [1] : tensor<3xi64> -> tensor<1xi64>
  %shape = qnn.concat %batch, %rest axis 0 : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
  %y = qnn.dynamic_reshape %x, %shape : (!x, tensor<2xi64>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK: func.func private @helper(tensor<?x?x4xf32>)
func.func private @helper(!x)
