// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @reshape_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.reshape' op cannot reshape 2x3 to ?x4}}
  %y = qnn.reshape %x : tensor<2x3xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @reshape_open(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.reshape' op has more than one dynamic result dimension}}
  %y = qnn.reshape %x : tensor<2x3xf32> -> tensor<?x?xf32>
  return
}

// -----

func.func @reshape_type(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.reshape' op needs a result of its input's element type}}
  %y = qnn.reshape %x : tensor<2x3xf32> -> tensor<6xi32>
  return
}

// -----

func.func @reshape_scales(%x: tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) {
  // expected-error @+1 {{'qnn.reshape' op can only move the per-axis scales of a vector}}
  %y = qnn.reshape %x
      : tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>> -> tensor<2x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>
  return
}

// -----

func.func @shape_length(%x: tensor<2x3xf32>, %s: tensor<?xi64>) {
  // expected-error @+1 {{'qnn.dynamic_reshape' op needs a shape of known length}}
  %y = qnn.dynamic_reshape %x, %s : (tensor<2x3xf32>, tensor<?xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @two_open_sizes(%x: tensor<2x3xf32>) {
  %s = qnn.constant dense<-1> : tensor<2xi64>
  // expected-error @+1 {{'qnn.dynamic_reshape' op has more than one -1 in its shape}}
  %y = qnn.dynamic_reshape %x, %s : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @nothing_to_copy(%x: tensor<2x3xf32>) {
  %s = qnn.constant dense<0> : tensor<3xi64>
  // expected-error @+1 {{'qnn.dynamic_reshape' op has the invalid size 0 at axis 2 of its shape}}
  %y = qnn.dynamic_reshape %x, %s : (tensor<2x3xf32>, tensor<3xi64>) -> tensor<?x?x?xf32>
  return
}

// -----

func.func @permutation(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.transpose' op needs a permutation of 2 axes, not [0, 0]}}
  %y = qnn.transpose %x [0, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @scales_left_behind(%x: tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) {
  // expected-error @+1 {{'qnn.transpose' op needs the result element type '!quant.uniform<i8:f32:1,}}
  %y = qnn.transpose %x [1, 0]
      : tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>> -> tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
  return
}

// -----

func.func @pad_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.pad' op needs low and high amounts for 2 axes}}
  %y = qnn.pad %x low [0] high [0] fill 0.0 : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @negative_pad(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.pad' op needs amounts from 0 to 2^31 - 1}}
  %y = qnn.pad %x low [0, -1] high [0, 1] fill 0.0 : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @fill(%x: tensor<2xui8>) {
  // expected-error @+1 {{'qnn.pad' op needs 'fill' to be an integer that its result can store}}
  %y = qnn.pad %x low [1] high [0] fill -1.0 : tensor<2xui8> -> tensor<3xui8>
  return
}

// -----

func.func @slice_lists(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.slice' op needs one start, end and step per listed axis}}
  %y = qnn.slice %x axes [0] starts [0, 0] ends [2] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_step(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.slice' op has a step of 0}}
  %y = qnn.slice %x axes [0] starts [0] ends [2] steps [0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_axis_twice(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.slice' op lists axis 0 twice}}
  %y = qnn.slice %x axes [0, 0] starts [0, 0] ends [2, 2] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_axis(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'qnn.slice' op has axis 2, but rank 2}}
  %y = qnn.slice %x axes [2] starts [0] ends [2] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @gather_index(%x: tensor<2x3xf32>) {
  %i = qnn.constant dense<3> : tensor<i64>
  // expected-error @+1 {{'qnn.gather' op has the index 3 for an axis of size 3}}
  %y = qnn.gather %x, %i axis 1 : (tensor<2x3xf32>, tensor<i64>) -> tensor<2xf32>
  return
}

// -----

func.func @concat_sizes(%x: tensor<2x3xf32>, %z: tensor<2x4xf32>) {
  // expected-error @+1 {{'qnn.concat' op cannot join 2x3 and 2x4 along axis 0}}
  %y = qnn.concat %x, %z axis 0 : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @concat_nothing() {
  // expected-error @+1 {{'qnn.concat' op needs at least one operand}}
  %y = "qnn.concat"() <{axis = 0}> : () -> tensor<0xf32>
  return
}

// -----

func.func @concat_scales(%x: tensor<2x!quant.uniform<i8:f32, 1.0>>) {
  // expected-error @+1 {{'qnn.concat' op needs a result with one scale per tensor}}
  %y = qnn.concat %x axis 0
      : (tensor<2x!quant.uniform<i8:f32, 1.0>>) -> tensor<2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
  return
}
