// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @window_rank(%x: tensor<1x4x2xf32>) {
  // expected-error @+1 {{'qnn.max_pool' op has a window of rank 2 for 1 spatial axes}}
  %y = qnn.max_pool %x window [1, 1] : tensor<1x4x2xf32> -> tensor<1x4x2xf32>
  return
}

// -----

func.func @empty_window(%x: tensor<1x4x2xf32>) {
  // expected-error @+1 {{'qnn.max_pool' op has 0 among its window sizes, expected 1 to 2^30}}
  %y = qnn.max_pool %x window [0] : tensor<1x4x2xf32> -> tensor<1x4x2xf32>
  return
}

// -----

func.func @only_padding(%x: tensor<1x4x2xf32>) {
  // expected-error @+1 {{'qnn.average_pool' op has a window that lies wholly in the padding}}
  %y = qnn.average_pool %x window [2] pads [2, 0] : tensor<1x4x2xf32> -> tensor<1x5x2xf32>
  return
}

// -----

func.func @last_window_starts_in_padding(%x: tensor<1x4x2xf32>) {
  // expected-error @+1 {{'qnn.max_pool' op has result shape 1x3x2, expected 1x2x2}}
  %y = qnn.max_pool %x window [2] strides [2] pads [0, 1] ceil_mode
      : tensor<1x4x2xf32> -> tensor<1x3x2xf32>
  return
}

// -----

func.func @global_rank(%x: tensor<4xf32>) {
  // expected-error @+1 {{'qnn.global_max_pool' op has an input of rank 1, expected 3 to 5}}
  %y = qnn.global_max_pool %x : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @per_axis(%x: tensor<2x1x1x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) {
  // expected-error @+1 {{quantized operands and result have one scale per tensor}}
  %y = qnn.global_average_pool %x
      : tensor<2x1x1x!quant.uniform<i8:f32:0, {1.0, 2.0}>> -> tensor<2x1x1x!quant.uniform<i8:f32, 1.0>>
  return
}
