// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @ranks(%x: memref<1x2xf32>) {
  // expected-error @+1 {{'kernel.conv' op has shapes and window attributes of different ranks}}
  kernel.conv %x into %x {weights = dense<1.0> : tensor<2x2xf32>,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64: 1>, dilations = array<i64>, pads = array<i64>}
      : memref<1x2xf32>, memref<1x2xf32>
  return
}

// -----

func.func @weight_type(%x: memref<1x2xf32>) {
  // expected-error @+1 {{'kernel.conv' op needs weights of the input's element type}}
  kernel.conv %x into %x {weights = dense<1> : tensor<2x2xi8>,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : memref<1x2xf32>, memref<1x2xf32>
  return
}

// -----

func.func @scale_count(%x: memref<1x2xf32>) {
  // expected-error @+1 {{'kernel.conv' op has channel or batch sizes that do not match}}
  kernel.conv %x into %x {weights = dense<1.0> : tensor<2x2xf32>,
      scales = array<f32: 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : memref<1x2xf32>, memref<1x2xf32>
  return
}

// -----

func.func @matmul(%x: memref<1x2xf32>) {
  // expected-error @+1 {{'kernel.matmul' op needs shapes BxMxK, BxKxN and BxMxN}}
  kernel.matmul %x, %x into %x : memref<1x2xf32>, memref<1x2xf32>, memref<1x2xf32>
  return
}

// -----

func.func @dynamic(%x: tensor<*xf32>) {
  // expected-error @+1 {{'kernel.observe' op operand #0 must be tensor or memref}}
  kernel.observe %x as 0 : tensor<*xf32>
  return
}

// -----

func.func @task_signature(%x: memref<1x2xf32>) {
  // expected-error @+1 {{'kernel.launch' op needs a task that takes its buffers and two indices}}
  kernel.launch @task_signature(%x) over 2 : memref<1x2xf32>
  return
}

// -----

func.func @no_task(%x: memref<1x2xf32>) {
  // expected-error @+1 {{'kernel.launch' op needs a task that takes its buffers and two indices}}
  kernel.launch @absent(%x) over 2 : memref<1x2xf32>
  return
}

// -----

func.func @output_size(%x: memref<1x4x1xf32>) {
  // expected-error @+1 {{'kernel.conv' op has 4 outputs on axis 1, expected 2}}
  kernel.conv %x into %x {weights = dense<1.0> : tensor<1x1x1xf32>,
      scales = array<f32: 1.0>, bias = array<f32: 0.0>,
      strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 0, 0>}
      : memref<1x4x1xf32>, memref<1x4x1xf32>
  return
}

// -----

func.func @zero_stride(%x: memref<1x4x1xf32>) {
  // expected-error @+1 {{'kernel.conv' op has a stride, dilation or pad that is out of range}}
  kernel.conv %x into %x {weights = dense<1.0> : tensor<1x1x1xf32>,
      scales = array<f32: 1.0>, bias = array<f32: 0.0>,
      strides = array<i64: 0>, dilations = array<i64: 1>, pads = array<i64: 0, 0>}
      : memref<1x4x1xf32>, memref<1x4x1xf32>
  return
}

// -----

!m = memref<1x2x2xf32>
func.func @broadcast(%x: !m, %row: memref<1x1x3xf32>) {
  // expected-error @+1 {{cannot broadcast 'memref<1x1x3xf32>' to 'memref<1x2x2xf32>'}}
  kernel.matmul %x, %x with(%row : memref<1x1x3xf32>) into %x : !m, !m, !m epilogue {
  ^bb0(%sum: f32, %element: f32, %old: f32):
    kernel.yield %sum : f32
  }
  return
}

// -----

!m = memref<1x2x2xf32>
func.func @arguments(%x: !m) {
  // expected-error @+1 {{needs an epilogue that takes the sum and an element of each further operand}}
  kernel.matmul %x, %x into %x : !m, !m, !m epilogue {
  ^bb0(%sum: f32):
    kernel.yield %sum : f32
  }
  return
}

// -----

!m = memref<1x2x2xf32>
func.func @effects(%x: !m) {
  kernel.matmul %x, %x into %x : !m, !m, !m epilogue {
  ^bb0(%sum: f32, %old: f32):
    // expected-error @+1 {{'kernel.mark' op is not scalar arithmetic, as an epilogue needs}}
    kernel.mark 0
    kernel.yield %sum : f32
  }
  return
}

// -----

func.func @both(%x: memref<1x1xf32>) {
  // expected-error @+1 {{'kernel.conv' op has both an epilogue and post-ops}}
  kernel.conv %x into %x {weights = dense<1.0> : tensor<1x1xf32>, min = 0.0 : f32,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : memref<1x1xf32>, memref<1x1xf32> epilogue {
  ^bb0(%sum: f32, %old: f32):
    kernel.yield %sum : f32
  }
  return
}

// -----

func.func @table(%index: i32) {
  // expected-error @+1 {{'kernel.lookup' op needs a list of entries of its result's type}}
  %y = kernel.lookup %index {table = dense<1> : tensor<2xi16>} : i8
  return
}

// -----

func.func @attention_rows(%x: memref<5x4xf32>) {
  // expected-error @+1 {{needs four permutations that keep the last axis}}
  kernel.attention %x, %x, %x into %x {
    scale = 1.0 : f32, fill = 0.0 : f32, value_scale = 1.0 : f32, zero_points = array<i32: 0, 0, 0>,
    are_unsigned = array<i1: false, false, false>, axes = [array<i64: 1, 0>]
  } : memref<5x4xf32>, memref<5x4xf32>, memref<5x4xf32>, memref<5x4xf32>
  return
}

// -----

func.func @attention_mask(%x: memref<5x4xf32>) {
  // expected-error @+1 {{needs shapes MxD, NxD, NxE, MxN for masks, and MxE}}
  kernel.attention %x, %x, %x masks(%x : memref<5x4xf32>) into %x {
    scale = 1.0 : f32, fill = 0.0 : f32, value_scale = 1.0 : f32, zero_points = array<i32: 0, 0, 0>,
    are_unsigned = array<i1: false, false, false>
  } : memref<5x4xf32>, memref<5x4xf32>, memref<5x4xf32>, memref<5x4xf32>
  return
}

// -----

func.func @formula() -> index {
  // expected-error @+1 {{'kernel.size' op has no valid formula}}
  %size = kernel.size "(d1/0)"
  return %size : index
}

// -----

func.func @reshape(%x: tensor<?xf32>) -> tensor<?x2xf32> {
  // expected-error @+1 {{'kernel.reshape' op needs a formula for each axis}}
  %y = kernel.reshape %x to ["n0", "d1"] : tensor<?xf32> -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
