// RUN: qopt %s --qopt-quantize --verify-diagnostics | FileCheck %s

!t = tensor<1x4x1xf32>
!w = tensor<1x1x1xf32>

// The clip's range is the narrower one, so the first layer rounds straight to it.
// CHECK-LABEL: @stays_in_8_bits
// CHECK: qnn.conv
// CHECK: %[[Q:.+]] = qnn.quantize {{.*}}<u8:f32, 5.000000e-01:2>>
// CHECK-NEXT: %[[CLIP:.+]] = qnn.clip %[[Q]] min 0.000000e+00 max 2.550000e+02
// CHECK-NEXT: %[[PAD:.+]] = qnn.pad %[[CLIP]] {{.*}} fill 8.000000e+00
// CHECK-NEXT: %[[MAX:.+]] = qnn.max_pool %[[PAD]] {{.*}}<u8:f32, 5.000000e-01:2>>
// CHECK-NEXT: %[[MEAN:.+]] = qnn.average_pool %[[MAX]] {{.*}}<u8:f32, 2.500000e-01>>
// CHECK: qnn.conv %[[MEAN]]
func.func @stays_in_8_bits(%x: !t {qnn.range = array<f32: 0.0, 255.0>}) -> !t {
  %w = qnn.constant dense<127.0> : !w
  %0 = qnn.conv %x, %w {qnn.range = array<f32: -999.0, 999.0>} : (!t, !w) -> !t
  %1 = qnn.clip %0 min -1.0 max 126.5 {qnn.range = array<f32: -1.0, 126.5>} : !t
  %2 = qnn.pad %1 low [0, 1, 0] high [0, 0, 0] fill 3.0 : !t -> tensor<1x5x1xf32>
  %3 = qnn.max_pool %2 window [2] : tensor<1x5x1xf32> -> !t
  %4 = qnn.average_pool %3 window [3] pads [1, 1] {qnn.range = array<f32: 0.0, 63.75>} : !t -> !t
  %5 = qnn.conv %4, %w : (!t, !w) -> !t
  return %5 : !t
}

// The input is quantized once, and the accumulator is added before it is rounded.
// CHECK-LABEL: @residual
// CHECK: %[[X:.+]] = qnn.quantize %arg0
// CHECK: %[[P:.+]] = qnn.conv %[[X]]
// CHECK-NEXT: %[[SUM:.+]] = qnn.add %[[P]], %[[X]] {{.*}} -> {{.*}}<u8:f32, 4.000000e+00>>
// CHECK: qnn.conv %[[SUM]]
func.func @residual(%x: !t {qnn.range = array<f32: 0.0, 255.0>}) -> !t {
  %w = qnn.constant dense<127.0> : !w
  %0 = qnn.conv %x, %w {qnn.range = array<f32: 0.0, 765.0>} : (!t, !w) -> !t
  %1 = qnn.add %0, %x {qnn.range = array<f32: 0.0, 1020.0>} : (!t, !t) -> !t
  %2 = qnn.conv %1, %w : (!t, !w) -> !t
  return %2 : !t
}

// CHECK-LABEL: @float_ops
// CHECK: qnn.relu {{.*}}"its input is float"
// CHECK: qnn.relu {{.*}}"only float ops read it"
// CHECK: qnn.tanh {{.*}}"it has no int8 form"
// CHECK: qnn.add {{.*}}"it has a constant operand that is no layer's bias"
// CHECK: qnn.relu {{.*}}"it leads to an output, which keeps full precision"
func.func @float_ops(%x: !t {qnn.range = array<f32: -1.0, 1.0>}) -> !t {
  %w = qnn.constant dense<127.0> : !w
  %0 = qnn.relu %x : !t
  %1 = qnn.conv %0, %w : (!t, !w) -> !t
  %2 = qnn.relu %1 : !t
  %3 = qnn.tanh %2 : !t
  %4 = qnn.add %3, %w {qnn.range = array<f32: 0.0, 128.0>} : (!t, !w) -> !t
  %5 = qnn.conv %4, %w : (!t, !w) -> !t
  %6 = qnn.relu %5 : !t
  return %6 : !t
}

// CHECK-LABEL: @float_layers
// CHECK-NOT: !quant
// CHECK-COUNT-4: qnn.float_reason
// CHECK-NEXT: return
func.func @float_layers(%x: !t, %variable: !w, %b: tensor<1xf32>) -> (!t, tensor<2x4x1xf32>) {
  %w = qnn.constant dense<1.0> : !w
  %infinite = qnn.constant dense<0x7F800000> : !w
  %batch = qnn.constant dense<0x7F800000> : tensor<2x1x1xf32>
  // expected-remark @+1 {{stays float, as its weights are not a constant}}
  %0 = qnn.conv %x, %variable : (!t, !w) -> !t
  // expected-remark @+1 {{stays float, as its bias is not a constant}}
  %1 = qnn.conv %0, %w, %b : (!t, !w, tensor<1xf32>) -> !t
  // expected-remark @+1 {{stays float, as its weights or bias are not finite}}
  %2 = qnn.conv %1, %infinite : (!t, !w) -> !t
  // expected-remark @+1 {{stays float, as an operand is not finite}}
  %3 = qnn.matmul %x, %batch : (!t, tensor<2x1x1xf32>) -> tensor<2x4x1xf32>
  return %2, %3 : !t, tensor<2x4x1xf32>
}

// A slice beside a much larger one gets a scale of its own.
// CHECK-LABEL: @narrow_slice
// CHECK: %[[PART:.+]] = qnn.slice %arg0 {{.*}}"an operand's range is far wider than its own"
// CHECK-NEXT: qnn.quantize %[[PART]] {{.*}}<u8:f32, 1.000000e+00>>
func.func @narrow_slice(%x: tensor<1x8x1xf32> {qnn.range = array<f32: 0.0, 25500.0>})
    -> (!t, tensor<1x8x1xf32>) {
  %w = qnn.constant dense<127.0> : !w
  %0 = qnn.slice %x axes [1] starts [0] ends [4] {qnn.range = array<f32: 0.0, 255.0>}
      : tensor<1x8x1xf32> -> !t
  %1 = qnn.conv %0, %w : (!t, !w) -> !t
  %2 = qnn.conv %x, %w : (tensor<1x8x1xf32>, !w) -> tensor<1x8x1xf32>
  return %1, %2 : !t, tensor<1x8x1xf32>
}
