// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @too_many(%x: tensor<9xf32>) {
  %k = qnn.constant dense<10> : tensor<1xi64>
  // expected-error @+1 {{cannot take 10 values from an axis of size 9}}
  %y:2 = qnn.top_k %x, %k axis 0
      : (tensor<9xf32>, tensor<1xi64>) -> (tensor<3xf32>, tensor<3xi64>)
  return
}

// -----

func.func @second_shape(%x: tensor<9xf32>) {
  %k = qnn.constant dense<3> : tensor<1xi64>
  // expected-error @+1 {{has result shape 4, expected 3}}
  %y:2 = qnn.top_k %x, %k axis 0
      : (tensor<9xf32>, tensor<1xi64>) -> (tensor<3xf32>, tensor<4xi64>)
  return
}

// -----

func.func @one_entry_per_result(%x: tensor<9xf32>) {
  %k = qnn.constant dense<3> : tensor<1xi64>
  // expected-error @+1 {{must have a dictionary for each result after the first}}
  %y:2 = qnn.top_k %x, %k axis 0 {qnn.further_results = []}
      : (tensor<9xf32>, tensor<1xi64>) -> (tensor<3xf32>, tensor<3xi64>)
  return
}

// -----

func.func @bad_entry(%x: tensor<9xf32>) {
  %k = qnn.constant dense<3> : tensor<1xi64>
  // expected-error @+1 {{'qnn.name' must be a string}}
  %y:2 = qnn.top_k %x, %k axis 0 {qnn.further_results = [{qnn.name = 1}]}
      : (tensor<9xf32>, tensor<1xi64>) -> (tensor<3xf32>, tensor<3xi64>)
  return
}
