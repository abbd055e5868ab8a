// RUN: qopt %s --qopt-verify-integer-only --split-input-file --verify-diagnostics

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
!wide = tensor<4x!quant.uniform<i32:f32, 1.0>>
func.func @proven(%x: tensor<4xf16>) -> tensor<4xf32> {
  %0 = qnn.cast %x : tensor<4xf16> to tensor<4xf32>
  %1 = qnn.quantize %0 : tensor<4xf32> to !q
  %2 = qnn.mul %1, %1 : (!q, !q) -> !wide
  %3 = qnn.mul %2, %2 : (!wide, !wide) -> !wide
  %4 = qnn.dequantize %3 : !wide to tensor<4xf32>
  return %4 : tensor<4xf32>
}

// -----

func.func @float(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'qnn.relu' op computes in float}}
  %y = qnn.relu %x {qnn.recipe = {restore = true}} : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @round_trip(%x: !q) -> !q {
  // expected-error @+1 {{'qnn.dequantize' op computes in float}}
  %0 = qnn.dequantize %x : !q to tensor<4xf32>
  %1 = qnn.quantize %0 : tensor<4xf32> to !q
  return %1 : !q
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
!wide = tensor<4x!quant.uniform<i32:f32, 1.0>>
func.func @requantize(%x: !wide) -> !q {
  // expected-error @+1 {{changes scale in f32}}
  %y = qnn.requantize %x : !wide to !q
  return %y : !q
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @unaligned(%x: !q) -> !q {
  // expected-error @+1 {{changes scale in f32}}
  %y = qnn.add %x, %x : (!q, !q) -> !q
  return %y : !q
}

// -----

!wide = tensor<4x!quant.uniform<i32:f32, 1.0>>
func.func @sum(%x: !wide) -> !wide {
  // expected-error @+1 {{may overflow: its result can reach 4294967296}}
  %y = qnn.add %x, %x : (!wide, !wide) -> !wide
  return %y : !wide
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
!wide = tensor<4x!quant.uniform<i32:f32, 1.0>>
func.func @product(%x: !wide, %y: !q) -> !wide {
  // expected-error @+1 {{may overflow}}
  %z = qnn.mul %x, %y : (!wide, !q) -> !wide
  return %z : !wide
}

// -----

!many = tensor<40000x!quant.uniform<i16:f32, 1.0>>
!one = tensor<1x!quant.uniform<i16:f32, 1.0>>
func.func @mean(%x: !many) -> !one {
  // expected-error @+1 {{it averages too many values}}
  %y = qnn.reduce_mean %x axes [0] : !many -> !one
  return %y : !one
}
