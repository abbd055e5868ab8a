// RUN: qopt %s --qopt-round-convolutions | FileCheck %s

!u8 = tensor<1x4x1x!quant.uniform<u8:f32, 1.0>>
!i8 = tensor<1x4x1x!quant.uniform<i8:f32, 1.0>>
!w = tensor<1x1x1x!quant.uniform<i8:f32, 1.0>>
!sum = tensor<1x4x1x!quant.uniform<i32:f32, 1.0>>
!t = tensor<1x4x1xf32>

// CHECK-LABEL: @rounds
// CHECK: %[[SUM:.+]] = qnn.conv
// CHECK: %[[BYTES:.+]] = qnn.requantize %[[SUM]] {{.*}}<u8:f32, 2.000000e+00:5>>
// CHECK: qnn.dequantize %[[BYTES]]
func.func @rounds(%x: !u8, %w: !w) -> !t {
  %0 = qnn.conv %x, %w {qnn.range = array<f32: -10.0, 500.0>} : (!u8, !w) -> !sum
  %1 = qnn.dequantize %0 : !sum to !t
  return %1 : !t
}

// CHECK-LABEL: @symmetric
// CHECK-NOT: qnn.requantize
func.func @symmetric(%x: !i8, %w: !w) -> !t {
  %0 = qnn.conv %x, %w {qnn.range = array<f32: -10.0, 500.0>} : (!i8, !w) -> !sum
  %1 = qnn.dequantize %0 : !sum to !t
  return %1 : !t
}
