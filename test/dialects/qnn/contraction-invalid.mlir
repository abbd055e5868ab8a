// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @result_shape(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has result shape 1x4x3, expected 1x3x3}}
  %y = qnn.conv %x, %w : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x4x3xf32>
  return
}

// -----

func.func @channels(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has 2 input channels, but weights for 6}}
  %y = qnn.conv %x, %w groups 3 : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @groups(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op cannot split 3 output channels into 2 groups}}
  %y = qnn.conv %x, %w groups 2 : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @no_groups(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op cannot split 3 output channels into 0 groups}}
  %y = qnn.conv %x, %w groups 0 : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @bias(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has a bias of shape 2 for 3 channels}}
  %y = qnn.conv %x, %w, %b
      : (tensor<1x4x2xf32>, tensor<3x2x2xf32>, tensor<2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @stride_count(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has 2 strides, expected 1}}
  %y = qnn.conv %x, %w strides [1, 1] : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @zero_stride(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has 0 among its strides, expected 1 to 2^30}}
  %y = qnn.conv %x, %w strides [0] : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @pad_count(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has 3 pads, expected 2}}
  %y = qnn.conv %x, %w pads [0, 0, 0] : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @negative_pad(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has -1 among its pads, expected 0 to 2^30}}
  %y = qnn.conv %x, %w pads [-1, 1] : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @large_window(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has a window of extent 5 on a padded axis of size 4}}
  %y = qnn.conv %x, %w dilations [4] : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @weights_rank(%x: tensor<1x4x2xf32>, %w: tensor<3x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has weights of rank 2, expected 3 to 5}}
  %y = qnn.conv %x, %w : (tensor<1x4x2xf32>, tensor<3x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @input_rank(%x: tensor<4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.conv' op has an input of rank 2, expected 3 to 5}}
  %y = qnn.conv %x, %w : (tensor<4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @dense_rank(%x: tensor<1x4x2xf32>, %w: tensor<3x2x2xf32>) {
  // expected-error @+1 {{'qnn.dense' op needs an input of rank 1 or more and weights of rank 2}}
  %y = qnn.dense %x, %w : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x3xf32>
  return
}

// -----

func.func @half_quantized(%x: tensor<2xf32>, %w: tensor<2x2x!quant.uniform<i8:f32, 1.0>>) {
  // expected-error @+1 {{operands and result have one element type, or are all quantized}}
  %y = qnn.dense %x, %w : (tensor<2xf32>, tensor<2x2x!quant.uniform<i8:f32, 1.0>>) -> tensor<2xf32>
  return
}

// -----

func.func @matmul_sizes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.matmul' op cannot multiply 2x3 by 2x3}}
  %y = qnn.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @matmul_vectors(%x: tensor<2xf32>) {
  // expected-error @+1 {{'qnn.matmul' op needs operands of rank 2 or more}}
  %y = qnn.matmul %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return
}

// -----

!t = tensor<2x2x!quant.uniform<i32:f32, 1.0>>
func.func @wide_operands(%x: !t) {
  // expected-error @+1 {{'qnn.dense' op needs an input and weights of at most 16 bits}}
  %y = qnn.dense %x, %x : (!t, !t) -> !t
  return
}

// -----

!t = tensor<2x2x!quant.uniform<i8:f32, 1.0>>
!columns = tensor<2x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>
func.func @per_axis_input(%x: !columns, %w: !t) {
  // expected-error @+1 {{'qnn.dense' op needs an input with one scale per tensor}}
  %y = qnn.dense %x, %w : (!columns, !t) -> !t
  return
}
func.func @scales_on_the_reduced_axis(%x: !t, %w: !columns) {
  // expected-error @+1 {{'qnn.dense' op has per-axis scales off its output channels}}
  %y = qnn.dense %x, %w : (!t, !columns) -> !t
  return
}
