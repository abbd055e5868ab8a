// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @repeated_axis(%x: tensor<2xf32>) {
  // expected-error @+1 {{'qnn.reduce_sum' op lists axis 0 twice}}
  %y = qnn.reduce_sum %x axes [0, 0] : tensor<2xf32> -> tensor<1xf32>
  return
}

// -----

func.func @dropped_axis(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.reduce_max' op has result shape 2, expected 2x1}}
  %y = qnn.reduce_max %x axes [1] : tensor<2x3xf32> -> tensor<2xf32>
  return
}

// -----

func.func @nothing_to_pick(%x: tensor<0xf32>) {
  // expected-error @+1 {{'qnn.arg_max' op has no elements along its axis}}
  %y = qnn.arg_max %x axis 0 : tensor<0xf32> -> tensor<1xi64>
  return
}

// -----

func.func @axis(%x: tensor<2xf32>) {
  // expected-error @+1 {{'qnn.cum_sum' op has axis 1, but rank 1}}
  %y = qnn.cum_sum %x axis 1 : tensor<2xf32>
  return
}
