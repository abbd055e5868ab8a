// RUN: qopt %s --qopt-lower-to-linalg --qopt-match-kernels --qopt-hoist-elementwise --canonicalize \
// RUN:   | FileCheck %s

!x = tensor<4x2xf32>
!w = tensor<6x2xf32>
!y = tensor<4x6xf32>
!split = tensor<4x2x3xf32>
!moved = tensor<2x4x3xf32>
!bytes = tensor<2x4x3x!quant.uniform<u8:f32, 0.5:3>>

// The factors repeat for each half of the layer's channels, and bytes are transposed.
// CHECK-LABEL: @above_a_transpose
// CHECK: %[[FACTORS:.+]] = arith.constant dense<{{.+}}[1.0{{.+}}, 2.0{{.+}}, 3.0{{.+}}], [1.0{{.+}}, 2.0{{.+}}, 3.0{{.+}}> : tensor<1x2x3xf32>
// CHECK: kernel.conv
// CHECK: %[[SCALED:.+]] = linalg.generic {{.*}} ins(%{{.+}}, %[[FACTORS]] :
// CHECK: %[[TANH:.+]] = linalg.generic {{.*}} ins(%[[SCALED]] :
// CHECK: %[[BYTES:.+]] = linalg.generic {{.*}} ins(%[[TANH]] :
// CHECK: %[[MOVED:.+]] = linalg.generic {{.*}} ins(%[[BYTES]] : tensor<4x2x3xi8>) outs(%{{.+}} : tensor<2x4x3xi8>)
// CHECK: return %[[MOVED]]
func.func @above_a_transpose(%x: !x) -> !bytes {
  %w = qnn.constant dense<1.0> : !w
  %factors = qnn.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %0 = qnn.dense %x, %w : (!x, !w) -> !y
  %1 = qnn.reshape %0 : !y -> !split
  %2 = qnn.transpose %1 [1, 0, 2] : !split -> !moved
  %3 = qnn.mul %2, %factors : (!moved, tensor<3xf32>) -> !moved
  %4 = qnn.tanh %3 : !moved
  %5 = qnn.quantize %4 : !moved to !bytes
  return %5 : !bytes
}

// These factors vary with the layer's row.
// CHECK-LABEL: @by_row
// CHECK: %[[MOVED:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<2x4x3xf32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: linalg.yield
// CHECK: ins(%[[MOVED]],
// CHECK: arith.mulf
func.func @by_row(%x: !x) -> !moved {
  %w = qnn.constant dense<1.0> : !w
  %factors = qnn.constant dense<[[1.0], [2.0], [3.0], [4.0]]> : tensor<4x1xf32>
  %0 = qnn.dense %x, %w : (!x, !w) -> !y
  %1 = qnn.reshape %0 : !y -> !split
  %2 = qnn.transpose %1 [1, 0, 2] : !split -> !moved
  %3 = qnn.mul %2, %factors : (!moved, tensor<4x1xf32>) -> !moved
  return %3 : !moved
}

// Most of the layer's results need no tanh.
// CHECK-LABEL: @one_row
// CHECK: tensor.extract_slice
// CHECK: math.tanh
func.func @one_row(%x: !x) -> tensor<1x6xf32> {
  %w = qnn.constant dense<1.0> : !w
  %0 = qnn.dense %x, %w : (!x, !w) -> !y
  %1 = qnn.slice %0 axes [0] starts [0] ends [1] : !y -> tensor<1x6xf32>
  %2 = qnn.tanh %1 : tensor<1x6xf32>
  return %2 : tensor<1x6xf32>
}
