// RUN: qopt %s --qopt-quantize --split-input-file --verify-diagnostics

!t = tensor<1x1xf32>
// expected-error @+1 {{tensor 'x' has no calibrated range}}
func.func @no_range(%x: !t {qnn.name = "x"}) -> !t {
  %w = qnn.constant dense<1.0> : !t
  %y = qnn.dense %x, %w : (!t, !t) -> !t
  return %y : !t
}

// -----

!t = tensor<1x1xf32>
// expected-error @+1 {{an unnamed tensor reaches infinity or NaN, so it cannot be quantized}}
func.func @infinite(%x: !t {qnn.range = array<f32: 0.0, 0x7F800000>}) -> !t {
  %w = qnn.constant dense<1.0> : !t
  %y = qnn.dense %x, %w : (!t, !t) -> !t
  return %y : !t
}

// -----

!t = tensor<1x1xf32>
func.func @huge(%x: !t {qnn.range = array<f32: 0.0, 1.0e30>}) -> !t {
  %w = qnn.constant dense<1.0e30> : !t
  // expected-error @+1 {{the input and weights are too large}}
  %y = qnn.dense %x, %w : (!t, !t) -> !t
  return %y : !t
}

// -----

// expected-error @+1 {{cannot quantize across control flow}}
func.func @branches() {
  cf.br ^next
^next:
  %c = qnn.constant dense<1.0> : tensor<1xf32>
  return
}
