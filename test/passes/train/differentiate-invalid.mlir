// RUN: qopt %s --qopt-differentiate --split-input-file --verify-diagnostics

// expected-error @+1 {{cannot differentiate dynamic shapes}}
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// -----

// expected-error @+1 {{cannot differentiate control flow}}
func.func @blocks(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
^other:
  return %x : tensor<f32>
}

// -----

!t = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>

func.func @quantized(%x: !t) -> !t {
  %q = qnn.quantize %x : !t to !q
  // expected-error @+1 {{cannot differentiate 'qnn.dequantize'}}
  %y = qnn.dequantize %q : !q to !t
  return %y : !t
}

// -----

!t = tensor<2xf32>

func.func @no_rule(%x: !t, %i: tensor<1x1xi64>, %u: tensor<1xf32>) -> !t {
  // expected-error @+1 {{cannot differentiate 'qnn.scatter_nd'}}
  %y = qnn.scatter_nd %x, %i, %u max : (!t, tensor<1x1xi64>, tensor<1xf32>) -> !t
  return %y : !t
}
