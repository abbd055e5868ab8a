// RUN: qopt %s --qopt-quantize | FileCheck %s --implicit-check-not=qnn.rounded

!t = tensor<1x2xf32>
!r = tensor<1x1xf32>
!w = tensor<1x2xf32>
!b = tensor<1xf32>

#span = array<f32: 0.0, 255.0>
#levels = [array<f32: 255.0, 255.0>, array<f32: 1.0, 101.0>,
           array<f32: 0.0, 0.0>, array<f32: 255.0, 255.0>, array<f32: 0.0, 100.0>]

// All scales are 1. The second weight gains 0.25, and its input is 100 on average.
// CHECK-LABEL: @bias_correction
// CHECK: qnn.constant dense<{{\[}}[127, 0]]>
// CHECK: qnn.constant dense<-22> : tensor<1xi32>
func.func @bias_correction(%x: !t {qnn.range = #span, qnn.channels = #levels}) -> !r {
  %w = qnn.constant dense<[[127.0, -0.25]]> : !w
  %b = qnn.constant dense<3.0> : !b
  %y = qnn.dense %x, %w, %b : (!t, !w, !b) -> !r
  return %y : !r
}

// CHECK-LABEL: @no_bias_correction
// CHECK: qnn.constant dense<3> : tensor<1xi32>
func.func @no_bias_correction(%x: !t {qnn.range = #span, qnn.channels = #levels}) -> !r {
  %w = qnn.constant dense<[[127.0, -0.25]]> : !w
  %b = qnn.constant dense<3.0> : !b
  %y = qnn.dense %x, %w, %b {qnn.recipe = {correct_bias = false}} : (!t, !w, !b) -> !r
  return %y : !r
}

// CHECK-LABEL: @rounded_beforehand
// CHECK: qnn.constant dense<{{\[}}[126, 1]]>
func.func @rounded_beforehand(%x: !t {qnn.range = #span}) -> !r {
  %w = qnn.constant dense<[[127.0, -0.25]]> : !w
  %y = qnn.dense %x, %w {qnn.rounded = [dense<[[126, 1]]> : tensor<1x2xi8>, array<f32: 1.0>]}
      : (!t, !w) -> !r
  return %y : !r
}

// CHECK-LABEL: @rounded_for_a_scale_that_clips
// CHECK: qnn.constant dense<{{\[}}[127, 0]]>
func.func @rounded_for_a_scale_that_clips(%x: !t {qnn.range = #span}) -> !r {
  %w = qnn.constant dense<[[127.0, -0.25]]> : !w
  %y = qnn.dense %x, %w {qnn.rounded = [dense<[[127, -1]]> : tensor<1x2xi8>, array<f32: 0.5>]}
      : (!t, !w) -> !r
  return %y : !r
}

// A search may find a coarser scale that rounds better.
// CHECK-LABEL: @rounded_for_a_coarser_scale
// CHECK: qnn.constant dense<{{\[}}[63, 0]]> {{.*}} {2.000000e+00}
func.func @rounded_for_a_coarser_scale(%x: !t {qnn.range = #span}) -> !r {
  %w = qnn.constant dense<[[127.0, -0.25]]> : !w
  %y = qnn.dense %x, %w {qnn.rounded = [dense<[[63, 0]]> : tensor<1x2xi8>, array<f32: 2.0>]}
      : (!t, !w) -> !r
  return %y : !r
}

// CHECK-LABEL: @full_mode
// CHECK: qnn.relu {{.*}}!quant.uniform
func.func @full_mode(%x: !t {qnn.range = #span}) -> !t attributes {qnn.recipe = {mode = "full"}} {
  %y = qnn.relu %x {qnn.range = #span} : !t
  return %y : !t
}

// CHECK-LABEL: @smart_mode
// CHECK: qnn.relu {{.*}}qnn.float_reason
func.func @smart_mode(%x: !t {qnn.range = #span}) -> !t {
  %y = qnn.relu %x {qnn.range = #span} : !t
  return %y : !t
}
