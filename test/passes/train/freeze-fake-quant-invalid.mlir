// RUN: qopt %s --qopt-freeze-fake-quant --split-input-file --verify-diagnostics

func.func @open_scale(%x: tensor<f32>, %s: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{needs a constant scale and zero point to be frozen}}
  %y = qnn.fake_quant %x, %s, %s bits 4 signed ste
      : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

func.func @two_axes(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %s = qnn.constant dense<1.0> : tensor<2x2xf32>
  %z = qnn.constant dense<0.0> : tensor<f32>
  // expected-error @+1 {{needs scales along one axis of its input at most}}
  %y = qnn.fake_quant %x, %s, %z bits 4 signed ste
      : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<f32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

func.func @zero_scale(%x: tensor<f32>) -> tensor<f32> {
  %s = qnn.constant dense<0.0> : tensor<f32>
  %z = qnn.constant dense<0.0> : tensor<f32>
  // expected-error @+1 {{has the scale 0}}
  %y = qnn.fake_quant %x, %s, %z bits 4 signed ste
      : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

func.func @far_zero_point(%x: tensor<f32>) -> tensor<f32> {
  %s = qnn.constant dense<1.0> : tensor<f32>
  %z = qnn.constant dense<8.0> : tensor<f32>
  // expected-error @+1 {{cannot store its zero point 8}}
  %y = qnn.fake_quant %x, %s, %z bits 4 signed ste
      : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

func.func @broken_zero_point(%x: tensor<f32>) -> tensor<f32> {
  %s = qnn.constant dense<1.0> : tensor<f32>
  %z = qnn.constant dense<0.5> : tensor<f32>
  // expected-error @+1 {{cannot store its zero point 5}}
  %y = qnn.fake_quant %x, %s, %z bits 4 signed ste
      : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
