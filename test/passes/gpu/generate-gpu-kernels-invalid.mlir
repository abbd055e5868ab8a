// RUN: qopt %s --qopt-generate-gpu-kernels --split-input-file --verify-diagnostics

func.func @tensors(%x: tensor<4xf32>) {
  // expected-error @+1 {{'linalg.copy' op needs buffers}}
  %y = linalg.copy ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @dynamic(%x: memref<?xf32>, %y: memref<?xf32>) {
  // expected-error @+1 {{'linalg.copy' op needs contiguous buffers of static shape}}
  linalg.copy ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  return
}

// -----

!huge = memref<2147483648xi8>

func.func @huge(%x: !huge, %y: !huge) {
  // expected-error @+1 {{a tensor has 2147483648 elements, but GPU kernels take at most 2147483647}}
  memref.copy %x, %y : !huge to !huge
  return
}

// -----

func.func @scalar_of_the_host(%x: f32, %y: memref<4xf32>) {
  // expected-error @+1 {{'linalg.fill' op needs constant scalars, and buffers of static layout}}
  linalg.fill ins(%x : f32) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @division(%x: memref<2xf32>, %y: memref<4xf32>) {
  // expected-error @+1 {{'linalg.generic' op needs indexing maps without division}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%x : memref<2xf32>) outs(%y : memref<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  }
  return
}

// -----

func.func @unaligned_channels(%x: memref<1x3xi8>, %y: memref<1x1xi8>) {
  // expected-error @+1 {{'kernel.conv' op has no kernel; run qopt-align-operands}}
  kernel.conv %x into %y {weights = dense<1> : tensor<1x3xi8>,
      scales = array<f32: 1.0>, bias = array<f32: 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : memref<1x3xi8>, memref<1x1xi8>
  return
}

// -----

func.func @not_transposed(%x: memref<1x16x16xi8>, %y: memref<1x16x16xi32>) {
  // expected-error @+1 {{'kernel.matmul' op has no kernel; run qopt-align-operands}}
  kernel.matmul %x, %x into %y : memref<1x16x16xi8>, memref<1x16x16xi8>, memref<1x16x16xi32>
  return
}

// -----

// expected-error @+1 {{'func.func' op needs one block}}
func.func @branches() {
  cf.br ^end
^end:
  return
}
