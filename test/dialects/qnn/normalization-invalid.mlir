// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @channels(%x: tensor<2xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.batch_norm' op has a parameter of shape 3 for 2 channels}}
  %y = qnn.batch_norm %x, %v, %v, %v, %v axis 0 epsilon 0.0
      : (tensor<2xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @negative_axis(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.softmax' op has axis -1, but rank 1}}
  %y = qnn.softmax %x axis -1 : tensor<3xf32>
  return
}

// -----

func.func @large_scale(%x: tensor<2xf32>, %v: tensor<3x2xf32>) {
  // expected-error @+1 {{'qnn.layer_norm' op has a scale or bias that is larger than its input}}
  %y = qnn.layer_norm %x, %v, %v axis 0 epsilon 0.0
      : (tensor<2xf32>, tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return
}
