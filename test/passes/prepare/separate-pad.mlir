// RUN: qopt %s --qopt-separate-pad | FileCheck %s
// RUN: qopt %s --qopt-separate-pad --canonicalize | FileCheck %s

!t = tensor<1x4x2xf32>
!q = tensor<1x4x2x!quant.uniform<i8:f32, 0.5:7>>
!w = tensor<2x3x2x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @uneven
// CHECK-NEXT: %[[P:.+]] = qnn.pad %arg0 low [0, 0, 1, 2] high [0, 0, 3, 4] fill 0.000000e+00
// CHECK-NEXT: qnn.conv %[[P]], %arg1 strides [2, 2] channels_first {qnn.name = "y"}
func.func @uneven(%x: tensor<?x2x4x4xf32>, %w: tensor<3x2x3x3xf32>) -> tensor<?x3x3x4xf32> {
  %y = qnn.conv %x, %w strides [2, 2] pads [1, 2, 3, 4] channels_first {qnn.name = "y"}
      : (tensor<?x2x4x4xf32>, tensor<3x2x3x3xf32>) -> tensor<?x3x3x4xf32>
  return %y : tensor<?x3x3x4xf32>
}

// CHECK-LABEL: @float_pools
// CHECK-NEXT: %[[LOWEST:.+]] = qnn.pad %arg0 low [0, 1, 0] high [0, 1, 0] fill 0xFFF0000000000000
// CHECK-NEXT: qnn.max_pool %[[LOWEST]] window [3] :
// CHECK-NEXT: %[[ZERO:.+]] = qnn.pad {{.*}} fill 0.000000e+00
// CHECK-NEXT: qnn.average_pool %[[ZERO]] window [3] count_pads :
func.func @float_pools(%x: !t) -> !t {
  %0 = qnn.max_pool %x window [3] pads [1, 1] : !t -> !t
  %1 = qnn.average_pool %0 window [3] pads [1, 1] count_pads : !t -> !t
  return %1 : !t
}

// CHECK-LABEL: @quantized
// CHECK-NEXT: qnn.pad {{.*}} fill 7.000000e+00
// CHECK-NEXT: qnn.conv
// CHECK-NEXT: qnn.pad {{.*}} fill -1.280000e+02
// CHECK-NEXT: qnn.max_pool
// CHECK-NEXT: qnn.pad {{.*}} fill 7.000000e+00
// CHECK-NEXT: qnn.average_pool
func.func @quantized(%x: !q, %w: !w) -> !q {
  %0 = qnn.conv %x, %w pads [1, 1] : (!q, !w) -> !q
  %1 = qnn.max_pool %0 window [3] pads [1, 1] : !q -> !q
  %2 = qnn.average_pool %1 window [3] pads [1, 1] count_pads : !q -> !q
  return %2 : !q
}

// CHECK-LABEL: @left_alone
// CHECK-NEXT: qnn.average_pool %arg0 window [3] pads [1, 1] :
// CHECK-NEXT: qnn.average_pool {{.*}} pads [1, 1] ceil_mode count_pads
// CHECK-NEXT: qnn.max_pool {{.*}} pads [1, 1] ceil_mode
// CHECK-NEXT: qnn.max_pool {{.*}} window [1]
func.func @left_alone(%x: !t) -> !t {
  %0 = qnn.average_pool %x window [3] pads [1, 1] : !t -> !t
  %1 = qnn.average_pool %0 window [3] pads [1, 1] ceil_mode count_pads : !t -> !t
  %2 = qnn.max_pool %1 window [3] pads [1, 1] ceil_mode : !t -> !t
  %3 = qnn.max_pool %2 window [1] pads [0, 0] : !t -> !t
  return %3 : !t
}

// CHECK-LABEL: @all_constant
// CHECK-NEXT: %[[ONES:.+]] = qnn.constant
// CHECK-NEXT: qnn.max_pool %[[ONES]] window [3] pads [1, 1]
func.func @all_constant() -> !t {
  %0 = qnn.constant dense<1.0> : !t
  %1 = qnn.max_pool %0 window [3] pads [1, 1] : !t -> !t
  return %1 : !t
}
