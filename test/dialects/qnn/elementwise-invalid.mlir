// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @broadcast(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.add' op cannot broadcast 2 with 3}}
  %y = qnn.add %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @mixed_sum(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{operands and result have one element type, or are all quantized}}
  %y = qnn.sub %a, %b : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @mixed_product(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{'qnn.mul' op failed to verify that operands and result have one element type, or are all quantized}}
  %y = qnn.mul %a, %b : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @integer_sqrt(%x: tensor<2xi32>) {
  // expected-error @+1 {{'qnn.sqrt' op operand #0 must be ranked tensor of 32-bit float values}}
  %y = qnn.sqrt %x : tensor<2xi32>
  return
}

// -----

func.func @zero_points(%x: tensor<2x!quant.uniform<i8:f32:0, {1.0:1, 1.0:2}>>) {
  // expected-error @+1 {{'qnn.relu' op needs one zero point for all channels}}
  %y = qnn.relu %x : tensor<2x!quant.uniform<i8:f32:0, {1.0:1, 1.0:2}>>
  return
}

// -----

func.func @nan_bound(%x: tensor<2xf32>) {
  // expected-error @+1 {{'qnn.clip' op has a bound that is NaN}}
  %y = qnn.clip %x min 0x7FF8000000000000 max 1.0 : tensor<2xf32>
  return
}

// -----

func.func @fractional_bound(%x: tensor<2x!quant.uniform<i8:f32, 1.0>>) {
  // expected-error @+1 {{'qnn.clip' op needs 'min' to be an integer that its result can store}}
  %y = qnn.clip %x min 0.5 max 6.0 : tensor<2x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

func.func @large_bound(%x: tensor<2x!quant.uniform<i8:f32, 1.0>>) {
  // expected-error @+1 {{'qnn.clip' op needs 'max' to be an integer that its result can store}}
  %y = qnn.clip %x min 0.0 max 128.0 : tensor<2x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

func.func @cast_shape(%x: tensor<2xf32>) {
  // expected-error @+1 {{'qnn.cast' op has result shape 3, expected 2}}
  %y = qnn.cast %x : tensor<2xf32> to tensor<3xi32>
  return
}
