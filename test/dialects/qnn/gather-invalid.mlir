// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @elements_of_another_rank(%x: tensor<2x3xf32>, %i: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.gather_elements' op has indices of shape 2 for an input of shape 2x3}}
  %y = qnn.gather_elements %x, %i axis 0 : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @element_out_of_range(%x: tensor<2xf32>) {
  %c = qnn.constant dense<[0, -3]> : tensor<2xi64>
  // expected-error @+1 {{'qnn.gather_elements' op has the index -3 for an axis of size 2}}
  %y = qnn.gather_elements %x, %c axis 0 : (tensor<2xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @long_tuple(%x: tensor<2xf32>, %i: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.gather_nd' op has indices of shape 2 for an input of shape 2}}
  %y = qnn.gather_nd %x, %i batch_dims 0 : (tensor<2xf32>, tensor<2xi64>) -> tensor<f32>
  return
}

// -----

func.func @tuple_out_of_range(%x: tensor<2x3xf32>) {
  %c = qnn.constant dense<[2, 2]> : tensor<2xi64>
  // expected-error @+1 {{'qnn.gather_nd' op has the index 2 for an axis of size 2}}
  %y = qnn.gather_nd %x, %c batch_dims 0 : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<f32>
  return
}
