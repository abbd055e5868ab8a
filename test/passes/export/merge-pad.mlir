// RUN: qopt %s --qopt-merge-pad | FileCheck %s

!t = tensor<1x4x1xf32>
!padded = tensor<1x6x1xf32>

// CHECK-LABEL: @merges
// CHECK-NEXT: qnn.conv %arg0, %arg1 pads [2, 0]
func.func @merges(%x: !t, %w: tensor<1x3x1xf32>) -> !t {
  %0 = qnn.pad %x low [0, 2, 0] high [0, 0, 0] fill 0.0 : !t -> !padded
  %1 = qnn.conv %0, %w : (!padded, tensor<1x3x1xf32>) -> !t
  return %1 : !t
}

// A max pool's own padding never wins, and zeros may.
// CHECK-LABEL: @other_fill
// CHECK-NEXT: qnn.pad
func.func @other_fill(%x: !t) -> !t {
  %0 = qnn.pad %x low [0, 1, 0] high [0, 1, 0] fill 0.0 : !t -> !padded
  %1 = qnn.max_pool %0 window [3] : !padded -> !t
  return %1 : !t
}
