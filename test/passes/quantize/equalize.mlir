// RUN: qopt %s --qopt-equalize | FileCheck %s

!t = tensor<1x2xf32>
!w = tensor<2x2xf32>

// The second channel is 1/256 of the first, and its readers' weights make up for it.
#span = array<f32: -8.0, 8.0>
#levels = [array<f32: 8.0, 0.03125>, array<f32: 4.0, 0.015625>,
           array<f32: -8.0, -0.03125>, array<f32: 8.0, 0.03125>, array<f32: 0.0, 0.0>]

// It rises by 2^7.25, the last quarter octave that leaves it room to stray by half.
// CHECK-LABEL: @two_layers
// CHECK-DAG: %[[FIRST:.+]] = qnn.constant dense<{{\[}}[1.000000e+00, 0.000000e+00], [0.000000e+00, 0.5946{{[0-9]*}}]]>
// CHECK-DAG: %[[BIAS:.+]] = qnn.constant dense<[0.000000e+00, 0.1522{{[0-9]*}}]>
// CHECK-DAG: %[[SECOND:.+]] = qnn.constant dense<{{\[}}[1.000000e+00, 1.6817{{[0-9]*}}], [1.000000e+00, -1.6817{{[0-9]*}}]]>
// CHECK-DAG: %[[HIDDEN:.+]] = qnn.dense %arg0, %[[FIRST]], %[[BIAS]] {{.*}}qnn.range = array<f32: -8.000000e+00, 8.000000e+00>
// CHECK: qnn.dense %[[HIDDEN]], %[[SECOND]]
func.func @two_layers(%x: !t {qnn.range = #span}) -> !t {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 0.00390625]]> : !w
  %bias = qnn.constant dense<[0.0, 0.001]> : tensor<2xf32>
  %b = qnn.constant dense<[[1.0, 256.0], [1.0, -256.0]]> : !w
  %0 = qnn.dense %x, %a, %bias {qnn.range = #span, qnn.channels = #levels}
      : (!t, !w, tensor<2xf32>) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %1 : !t
}

// CHECK-LABEL: @an_output
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 2.560000e+02]
func.func @an_output(%x: !t {qnn.range = #span}) -> (!t, !t) {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 0.00390625]]> : !w
  %b = qnn.constant dense<[[1.0, 256.0], [1.0, -256.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #levels} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %0, %1 : !t, !t
}

// CHECK-LABEL: @a_reader_that_does_not_commute
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 2.560000e+02]
func.func @a_reader_that_does_not_commute(%x: !t {qnn.range = #span}) -> (!t, !t) {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 0.00390625]]> : !w
  %b = qnn.constant dense<[[1.0, 256.0], [1.0, -256.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #levels} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  %2 = qnn.tanh %0 : !t
  return %1, %2 : !t, !t
}

// CHECK-LABEL: @a_fixed_threshold
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 2.560000e+02]
func.func @a_fixed_threshold(%x: !t {qnn.range = #span}) -> !t {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 0.00390625]]> : !w
  %b = qnn.constant dense<[[1.0, 256.0], [1.0, -256.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #levels,
                         qnn.recipe = {threshold = 4.0}} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %1 : !t
}

// CHECK-LABEL: @a_quiet_channel_that_hardly_counts
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 5.000000e-01]
func.func @a_quiet_channel_that_hardly_counts(%x: !t {qnn.range = #span}) -> !t {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 0.00390625]]> : !w
  %b = qnn.constant dense<[[1.0, 0.5], [1.0, -0.5]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #levels} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %1 : !t
}

// CHECK-LABEL: @after_a_float_op
// CHECK: %[[REAL:.+]] = qnn.tanh
// CHECK: %[[RAISED:.+]] = qnn.mul %[[REAL]]
// CHECK: qnn.conv %[[RAISED]]
func.func @after_a_float_op(%x: tensor<1x4x2xf32> {qnn.range = #span}) -> tensor<1x4x1xf32> {
  %a = qnn.constant dense<[[[1.0, 0.0]], [[0.0, 0.00390625]]]> : tensor<2x1x2xf32>
  %w = qnn.constant dense<[[[1.0, 256.0]]]> : tensor<1x1x2xf32>
  %0 = qnn.conv %x, %a {qnn.range = #span, qnn.channels = #levels}
      : (tensor<1x4x2xf32>, tensor<2x1x2xf32>) -> tensor<1x4x2xf32>
  %1 = qnn.tanh %0 {qnn.range = #span, qnn.channels = #levels} : tensor<1x4x2xf32>
  %2 = qnn.conv %1, %w : (tensor<1x4x2xf32>, tensor<1x1x2xf32>) -> tensor<1x4x1xf32>
  return %2 : tensor<1x4x1xf32>
}

// Its filter is as large as the other, so another sample may excite it.
// CHECK-LABEL: @quiet_only_in_calibration
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 2.560000e+02]
func.func @quiet_only_in_calibration(%x: !t {qnn.range = #span}) -> !t {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 1.0]]> : !w
  %b = qnn.constant dense<[[1.0, 256.0], [1.0, -256.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #levels} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %1 : !t
}

// The second channel reached a quarter of what its filter allows, so it gets room for a half.
#quarter = [array<f32: 8.0, 2.0>, array<f32: 4.0, 1.0>,
            array<f32: -8.0, -2.0>, array<f32: 8.0, 2.0>, array<f32: 0.0, 0.0>]
// CHECK-LABEL: @trusted
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 1.28{{.*}}e+02]
func.func @trusted(%x: !t {qnn.range = #span}) -> !t attributes {qnn.recipe = {trust_channels = true}} {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 1.0]]> : !w
  %b = qnn.constant dense<[[1.0, 256.0], [1.0, -256.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #quarter} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %1 : !t
}

// The second channel leans the other way. Flipped, both fit a range from -1 to 8.
#leaning = [array<f32: 8.0, 8.0>, array<f32: 4.0, 4.0>,
            array<f32: -1.0, -8.0>, array<f32: 8.0, 1.0>, array<f32: 3.0, -3.0>]
// CHECK-LABEL: @flipped
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 0.000000e+00], [-0.000000e+00, -1.000000e+00]]>
// CHECK: qnn.dense {{.*}} qnn.range = array<f32: -1.000000e+00, 8.000000e+00>
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, -2.000000e+00], [3.000000e+00, -4.000000e+00]]>
func.func @flipped(%x: !t {qnn.range = #span}) -> !t attributes {qnn.recipe = {trust_channels = true}} {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 1.0]]> : !w
  %b = qnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #leaning} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %1 : !t
}

// What a method has clipped stays clipped, and does not move the range.
// CHECK-LABEL: @flipped_within_a_chosen_range
// CHECK: qnn.dense {{.*}}qnn.chosen_range = array<f32: -1.000000e+00, 2.000000e+00>
func.func @flipped_within_a_chosen_range(%x: !t {qnn.range = #span}) -> !t attributes {qnn.recipe = {trust_channels = true}} {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 1.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.chosen_range = array<f32: -2.0, 2.0>, qnn.channels = #leaning} : (!t, !w) -> !t
  %1 = qnn.dense %0, %a : (!t, !w) -> !t
  return %1 : !t
}

// CHECK-LABEL: @not_flipped_before_a_relu
// CHECK-NOT: -1.000000e+00]]>
func.func @not_flipped_before_a_relu(%x: !t {qnn.range = #span}) -> !t attributes {qnn.recipe = {trust_channels = true}} {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 1.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #leaning} : (!t, !w) -> !t
  %1 = qnn.relu %0 : !t
  %2 = qnn.dense %1, %a : (!t, !w) -> !t
  return %2 : !t
}

// CHECK-LABEL: @trusted_but_asleep
// CHECK: qnn.constant dense<{{\[}}[1.000000e+00, 2.560000e+02]
func.func @trusted_but_asleep(%x: !t {qnn.range = #span}) -> !t attributes {qnn.recipe = {trust_channels = true}} {
  %a = qnn.constant dense<[[1.0, 0.0], [0.0, 1.0]]> : !w
  %b = qnn.constant dense<[[1.0, 256.0], [1.0, -256.0]]> : !w
  %0 = qnn.dense %x, %a {qnn.range = #span, qnn.channels = #levels} : (!t, !w) -> !t
  %1 = qnn.dense %0, %b : (!t, !w) -> !t
  return %1 : !t
}
