// RUN: qopt %s --qopt-lower-to-linalg --split-input-file --verify-diagnostics

func.func @dynamic(%x: tensor<?x2xf32>) {
  // expected-error @+1 {{'qnn.relu' op has the dynamic shape ?x2; lowering needs static shapes}}
  %y = qnn.relu %x : tensor<?x2xf32>
  return
}

// -----

func.func @huge(%x: tensor<2000000x2000000xf32>) {
  // expected-error @+1 {{'qnn.relu' op has a tensor of the shape 2000000x2000000, above the limit of 2^34 elements}}
  %y = qnn.relu %x : tensor<2000000x2000000xf32>
  return
}

// -----

!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
func.func @narrow_layer(%x: !q) {
  // expected-error @+1 {{'qnn.dense' op changes scale implicitly; run qopt-insert-requantize}}
  %y = qnn.dense %x, %x : (!q, !q) -> !q
  return
}

// -----

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @narrow_sum(%x: !q) {
  // expected-error @+1 {{'qnn.add' op changes scale implicitly; run qopt-insert-requantize}}
  %y = qnn.add %x, %x : (!q, !q) -> !q
  return
}

// -----

!q = !quant.uniform<u8:f32, 0.5>
func.func @large_window(%x: tensor<1x9000000x1x!q>) {
  // expected-error @+1 {{'qnn.global_average_pool' op has a window whose sum may overflow 32 bits}}
  %y = qnn.global_average_pool %x : tensor<1x9000000x1x!q> -> tensor<1x1x1x!q>
  return
}

// -----

func.func @size_from_data(%x: tensor<2xf32>, %repeats: tensor<1xi64>) {
  // expected-error @+1 {{'qnn.tile' op needs sizes that follow from constants and shapes}}
  %y = qnn.tile %x, %repeats : (tensor<2xf32>, tensor<1xi64>) -> tensor<4xf32>
  return
}
