// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @one_bit(%x: tensor<f32>) {
  // expected-error @+1 {{from 2 to 8, or 32 for a bias}}
  %y = qnn.fake_quant %x, %x, %x bits 1 signed ste
      : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @nine_bits(%x: tensor<f32>) {
  // expected-error @+1 {{from 2 to 8, or 32 for a bias}}
  %y = qnn.fake_quant %x, %x, %x bits 9 signed ste
      : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @scales(%x: tensor<2xf32>, %s: tensor<3xf32>) {
  // expected-error @+1 {{broadcast}}
  %y = qnn.fake_quant %x, %s, %s bits 4 signed ste
      : (tensor<2xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @integer_unit() {
  // expected-error @+1 {{needs dense or dense_resource floats}}
  %y = qnn.variable "v" dense<1.0> : tensor<f32> unit dense<1> : tensor<i32>
  return
}

// -----

func.func @large_unit() {
  // expected-error @+1 {{needs a unit that broadcasts to it}}
  %y = qnn.variable "v" dense<1.0> : tensor<f32> unit dense<1.0> : tensor<2xf32>
  return
}

// -----

func.func @tracks_another_shape(%m: tensor<2xf32>) {
  // expected-error @+1 {{can track only a tensor of its type}}
  %y = qnn.variable "v" dense<1.0> : tensor<f32> tracks %m : tensor<2xf32>
  return
}

// -----

func.func @decay_alone() {
  // expected-error @+1 {{needs a tensor to track}}
  %y = qnn.variable "v" dense<1.0> : tensor<f32> decay 0.5
  return
}

// -----

func.func @large_decay(%m: tensor<f32>) {
  // expected-error @+1 {{a decay from 0 to 1}}
  %y = qnn.variable "v" dense<1.0> : tensor<f32> tracks %m : tensor<f32> decay 1.5
  return
}
