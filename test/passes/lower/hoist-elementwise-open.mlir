// RUN: qopt %s --qopt-open-shapes=shapes=2x9x2 --qopt-lower-to-linalg --qopt-match-kernels \
// RUN:   --qopt-hoist-elementwise --canonicalize | FileCheck %s

!x = tensor<2x?x2xf32>
!w = tensor<6x2xf32>
!y = tensor<2x?x6xf32>
!moved = tensor<2x6x?xf32>

// CHECK: %[[FACTORS:.+]] = arith.constant dense<{{.+}}> : tensor<1x1x6xf32>
// CHECK: kernel.conv
// CHECK: %[[SCALED:.+]] = linalg.generic {{.*}} ins(%{{.+}}, %[[FACTORS]] :
// CHECK: %[[TANH:.+]] = linalg.generic {{.*}} ins(%[[SCALED]] :
// CHECK: %[[CROPPED:.+]] = tensor.extract_slice %[[TANH]]
// CHECK: %[[MOVED:.+]] = linalg.generic {{.*}} ins(%[[CROPPED]] :
// CHECK: return %[[MOVED]]
func.func @above_a_crop_and_a_transpose(%x: !x) -> !moved {
  %w = qnn.constant dense<1.0> : !w
  %factors = qnn.constant dense<[[1.0], [2.0], [3.0], [4.0], [5.0], [6.0]]> : tensor<6x1xf32>
  %0 = qnn.dense %x, %w : (!x, !w) -> !y
  %1 = qnn.slice %0 axes [1] starts [1] ends [-1] : !y -> !y
  %2 = qnn.transpose %1 [0, 2, 1] : !y -> !moved
  %3 = qnn.mul %2, %factors : (!moved, tensor<6x1xf32>) -> !moved
  %4 = qnn.tanh %3 : !moved
  return %4 : !moved
}
