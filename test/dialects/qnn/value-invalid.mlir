// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @storage() {
  // expected-error @+1 {{'qnn.constant' op has a value of type 'tensor<2xi32>', expected 'tensor<2xi8>'}}
  %y = qnn.constant dense<1> : tensor<2xi32> as tensor<2x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

func.func @sparse() {
  // expected-error @+1 {{'qnn.constant' op needs a dense or dense_resource value}}
  %y = qnn.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @missing_resource() {
  // expected-error @+1 {{'qnn.constant' op has a resource of 0 bytes, expected 8}}
  %y = qnn.constant dense_resource<absent> : tensor<2xf32>
  return
}

// -----

func.func @scale_count(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.quantize' op has 2 scales for axis 0 of a 3 tensor}}
  %y = qnn.quantize %x : tensor<3xf32> to tensor<3x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
  return
}

// -----

func.func @unsigned_accumulator(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.quantize' op result #0 must be ranked tensor of quantized values}}
  %y = qnn.quantize %x : tensor<3xf32> to tensor<3x!quant.uniform<u32:f32, 1.0>>
  return
}

// -----

func.func @scale_axis(%x: tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) {
  // expected-error @+1 {{'qnn.requantize' op cannot move scales from axis 0 to axis 1}}
  %y = qnn.requantize %x
      : tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>> to tensor<2x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>
  return
}

// -----

func.func @shape_length(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.shape_of' op has result shape 2, expected 1}}
  %y = qnn.shape_of %x : tensor<3xf32> -> tensor<2xi64>
  return
}

// -----

func.func @another_sign(%x: tensor<2xui8>) {
  // expected-error @+1 {{'qnn.reinterpret' op needs two types with the same storage}}
  %y = qnn.reinterpret %x : tensor<2xui8> to tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}
