// RUN: qopt %s --qopt-insert-requantize --qopt-lower-to-linalg --qopt-match-kernels --canonicalize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=kernel.conv --implicit-check-not=kernel.matmul \
// RUN:       --implicit-check-not=linalg.generic --implicit-check-not=tensor.pad

!x = tensor<1x4x2x!quant.uniform<u8:f32, 0.5:3>>
!padded = tensor<1x6x2x!quant.uniform<u8:f32, 0.5:3>>
!w = tensor<2x3x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
!b = tensor<2x!quant.uniform<i32:f32:0, {0.25, 0.125}>>
!acc = tensor<1x4x2x!quant.uniform<i32:f32:2, {0.25, 0.125}>>
!y = tensor<1x4x2x!quant.uniform<u8:f32, 2.0:10>>

// The real bias is [2, -4], and everything counts in the result's steps of 2.
// CHECK-LABEL: @whole_block
// CHECK-NEXT: %[[Y:.+]] = kernel.conv %arg0 into %arg1
// CHECK-SAME: bias = array<f32: 1.000000e+00, -2.000000e+00>
// CHECK-SAME: input_zero_point = 3 : si32, min = 0.000000e+00 : f32, pads = array<i64: 2, 0>
// CHECK-SAME: result_unsigned, scales = array<f32: 1.250000e-01, 6.250000e-02>
// CHECK-SAME: sum_scale = 2.500000e-01 : f32, sum_unsigned, sum_zero_point = 3
// CHECK-SAME: zero_point = 10
// CHECK-NEXT: return %[[Y]]
func.func @whole_block(%x: !x, %residual: !x) -> !y {
  %w = qnn.constant dense<1> : tensor<2x3x2xi8> as !w
  %b = qnn.constant dense<[8, -32]> : tensor<2xi32> as !b
  %0 = qnn.pad %x low [0, 2, 0] high [0, 0, 0] fill 3.0 : !x -> !padded
  %1 = qnn.conv %0, %w, %b : (!padded, !w, !b) -> !acc
  %2 = qnn.add %1, %residual : (!acc, !x) -> !y
  %3 = qnn.relu %2 : !y
  return %3 : !y
}

// CHECK-LABEL: @another_fill
// CHECK: %[[P:.+]] = tensor.pad %arg0
// CHECK: kernel.conv %[[P]] {{.*}} pads = array<i64: 0, 0>
func.func @another_fill(%x: !x) -> !y {
  %w = qnn.constant dense<1> : tensor<2x3x2xi8> as !w
  %0 = qnn.pad %x low [0, 1, 0] high [0, 1, 0] fill 0.0 : !x -> !padded
  %1 = qnn.conv %0, %w : (!padded, !w) -> !y
  return %1 : !y
}

!signed = tensor<1x4x2x!quant.uniform<i8:f32, 0.5:-3>>

// CHECK-LABEL: @signed_input
// CHECK: %[[X:.+]] = linalg.generic
// CHECK: arith.xori
// CHECK: kernel.conv %[[X]] {{.*}} input_zero_point = 125 : si32, pads = array<i64: 1, 1>
func.func @signed_input(%x: !signed) -> !y {
  %w = qnn.constant dense<1> : tensor<2x3x2xi8> as !w
  %y = qnn.conv %x, %w pads [1, 1] : (!signed, !w) -> !y
  return %y : !y
}

!f = tensor<1x2x2xf32>
!m = tensor<2x2xf32>

// CHECK-LABEL: @depthwise_with_clip
// CHECK: %[[Y:.+]] = kernel.conv %arg0 {{.*}} groups = 2 : i64, max = 6.000000e+00 : f32, min = 0.000000e+00
// CHECK-NEXT: return %[[Y]]
func.func @depthwise_with_clip(%x: !f) -> !f {
  %w = qnn.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %0 = qnn.conv %x, %w groups 2 : (!f, tensor<2x1x1xf32>) -> !f
  %1 = qnn.clip %0 min 0.0 max 6.0 : !f
  return %1 : !f
}

// A kernel sums before it clamps.
// CHECK-LABEL: @sum_after_relu
// CHECK: %[[Y:.+]] = kernel.conv {{.*}} min = 0.0
// CHECK-SAME: strides = array<i64>, weights
// CHECK: linalg.generic {{.*}} ins(%[[Y]], %arg0
func.func @sum_after_relu(%x: !m) -> !m {
  %w = qnn.constant dense<1.0> : !m
  %0 = qnn.dense %x, %w : (!m, !m) -> !m
  %1 = qnn.relu %0 : !m
  %2 = qnn.add %1, %x : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @shared_result
// CHECK: %[[Y:.+]] = kernel.conv
// CHECK-NOT: min =
// CHECK: %[[RELU:.+]] = linalg.generic {{.*}} ins(%[[Y]]
// CHECK: return %[[Y]], %[[RELU]]
func.func @shared_result(%x: !m) -> (!m, !m) {
  %w = qnn.constant dense<1.0> : !m
  %0 = qnn.dense %x, %w : (!m, !m) -> !m
  %1 = qnn.relu %0 : !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @matmul
// CHECK: %[[Y:.+]] = kernel.matmul %arg0, %arg1
// CHECK-NEXT: return %[[Y]]
func.func @matmul(%a: !f, %b: !f) -> !f {
  %y = qnn.matmul %a, %b : (!f, !f) -> !f
  return %y : !f
}

!q = tensor<2x2x!quant.uniform<i8:f32, 1.0:5>>
!sum = tensor<2x2x!quant.uniform<i32:f32, 1.0>>

// A second kernel sums the inputs, which the weights' zero point multiplies.
// CHECK-LABEL: @asymmetric_weights
// CHECK: linalg.generic
// CHECK: %[[PRODUCTS:.+]] = kernel.conv {{.*}} tensor<2x2xi32>
// CHECK: linalg.generic
// CHECK: %[[INPUTS:.+]] = kernel.conv {{.*}} tensor<2x1xi32>
// CHECK: linalg.generic {{.*}} ins(%[[PRODUCTS]], %[[INPUTS]]
func.func @asymmetric_weights(%q: !q) -> !sum {
  %w = qnn.constant dense<1> : tensor<2x2xi8> as !q
  %y = qnn.dense %q, %w : (!q, !q) -> !sum
  return %y : !sum
}

// CHECK-LABEL: @two_activations
// CHECK: %[[UNSIGNED:.+]] = linalg.generic
// CHECK: arith.xori
// CHECK: kernel.matmul {{.*}}lhs_zero_point = 133 {{.*}} rhs_zero_point = 5
func.func @two_activations(%q: !q) -> !sum {
  %y = qnn.matmul %q, %q : (!q, !q) -> !sum
  return %y : !sum
}

!wide = tensor<2x2x!quant.uniform<i16:f32, 1.0>>

// CHECK-LABEL: @loops
func.func @loops(%f: !m, %wide: !wide) {
  // expected-warning @+1 {{runs as slow generated loops, as its weights are not constant}}
  %0 = qnn.dense %f, %f : (!m, !m) -> !m
  %w = qnn.constant dense<1> : tensor<2x2xi16> as !wide
  // expected-warning @+1 {{as kernels need floats, or 8-bit values}}
  %1 = qnn.dense %wide, %w : (!wide, !wide) -> !sum
  // expected-warning @+1 {{as kernels need floats, or bytes with one zero point}}
  %2 = qnn.matmul %wide, %wide : (!wide, !wide) -> !sum
  return
}
