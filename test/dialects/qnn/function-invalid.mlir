// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @integers(%x: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.erf' op operand #0 must be ranked tensor of 32-bit float}}
  %y = qnn.erf %x : tensor<2xi64>
  return
}

// -----

func.func @power_of_another_type(%x: tensor<2xf32>, %n: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.pow' op failed to verify that all of {lhs, result} have same element type}}
  %y = qnn.pow %x, %n : (tensor<2xf32>, tensor<2xi64>) -> tensor<2xi64>
  return
}
