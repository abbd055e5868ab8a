// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @name(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.name' must be a string}}
  %y = qnn.relu %x {qnn.name = 1} : tensor<3xf32>
  return
}

// -----

func.func @reversed_range(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.range' must be array<f32: min, max>}}
  %y = qnn.relu %x {qnn.range = array<f32: 1.0, 0.0>} : tensor<3xf32>
  return
}

// -----

func.func @nan_range(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.range' must be array<f32: min, max>}}
  %y = qnn.relu %x {qnn.range = array<f32: 0.0, 0x7FC00000>} : tensor<3xf32>
  return
}

// -----

func.func @step(%x: tensor<3xf32>) {
  // expected-error @+1 {{'qnn.slice_step' must be a positive i64}}
  %y = qnn.relu %x {qnn.slice_step = 0} : tensor<3xf32>
  return
}

// -----

func.func @misspelt(%x: tensor<3xf32>) {
  // expected-error @+1 {{unknown attribute 'qnn.rnage'}}
  %y = qnn.relu %x {qnn.rnage} : tensor<3xf32>
  return
}

// -----

// expected-error @+1 {{'qnn.range' must be array<f32: min, max>}}
func.func private @argument(tensor<3xf32> {qnn.range = array<f32: 1.0>})

// -----

// expected-error @+1 {{'qnn.name' must be a string}}
func.func private @result() -> (tensor<3xf32> {qnn.name})
