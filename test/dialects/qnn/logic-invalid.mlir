// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @two_types(%x: tensor<2xf32>, %n: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.less' op requires the same element type for all operands}}
  %y = qnn.less %x, %n : (tensor<2xf32>, tensor<2xi64>) -> tensor<2xi1>
  return
}

// -----

func.func @numbers(%n: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.and' op operand #0 must be ranked tensor of 1-bit}}
  %y = qnn.and %n, %n : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  return
}

// -----

func.func @shapes(%b: tensor<2xi1>, %x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.where' op cannot broadcast 2 with 2x3}}
  %y = qnn.where %b, %x, %x : (tensor<2xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}
