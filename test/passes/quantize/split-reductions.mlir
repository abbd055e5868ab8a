// RUN: qopt %s --qopt-split-reductions --qopt-insert-clip | FileCheck %s

!narrow = !quant.uniform<i8<-127:127>:f32, 1.0>
!byte = !quant.uniform<u8:f32, 1.0>
!weight = !quant.uniform<i8:f32, 1.0>
!sum = tensor<1x1x!quant.uniform<i32:f32, 1.0>>

// The longest sums that are safe.
// CHECK-LABEL: func.func @narrow
// CHECK-NOT:     qnn.slice
func.func @narrow(%x: tensor<1x133144x!narrow>) -> tensor<1x1xf32> {
  %w = qnn.constant dense<127> : tensor<1x133144xi8> as tensor<1x133144x!weight>
  %y = qnn.dense %x, %w : (tensor<1x133144x!narrow>, tensor<1x133144x!weight>) -> !sum
  %z = qnn.dequantize %y : !sum to tensor<1x1xf32>
  return %z : tensor<1x1xf32>
}

// CHECK-LABEL: func.func @bytes
// CHECK-NOT:     qnn.slice
func.func @bytes(%x: tensor<1x65793x!byte>) -> tensor<1x1xf32> {
  %w = qnn.constant dense<-128> : tensor<1x65793xi8> as tensor<1x65793x!weight>
  %y = qnn.dense %x, %w : (tensor<1x65793x!byte>, tensor<1x65793x!weight>) -> !sum
  %z = qnn.dequantize %y : !sum to tensor<1x1xf32>
  return %z : tensor<1x1xf32>
}

// CHECK-LABEL: func.func @one_more
// CHECK:         %[[X0:.+]] = qnn.slice %arg0 axes [1] starts [0] ends [32897]
// CHECK:         %[[P0:.+]] = qnn.dense %[[X0]]
// CHECK:         %[[T0:.+]] = qnn.requantize %[[P0]] {{.*}}i32:f32, 4.000000e+00>>
// CHECK:         %[[X1:.+]] = qnn.slice %arg0 axes [1] starts [32897] ends [65794]
// CHECK:         %[[P1:.+]] = qnn.dense %[[X1]]
// CHECK:         %[[T1:.+]] = qnn.requantize %[[P1]]
// CHECK:         %[[S:.+]] = qnn.add %[[T0]], %[[T1]]
// CHECK:         qnn.dequantize %[[S]]
func.func @one_more(%x: tensor<1x65794x!byte>) -> tensor<1x1xf32> {
  %w = qnn.constant dense<-128> : tensor<1x65794xi8> as tensor<1x65794x!weight>
  %y = qnn.dense %x, %w : (tensor<1x65794x!byte>, tensor<1x65794x!weight>) -> !sum
  %z = qnn.dequantize %y : !sum to tensor<1x1xf32>
  return %z : tensor<1x1xf32>
}
