// RUN: qopt %s --qopt-insert-clip --verify-diagnostics

!x = !quant.uniform<u8:f32, 1.0>
!w = !quant.uniform<i8:f32, 1.0>
!acc = tensor<1x!quant.uniform<i32:f32, 1.0>>

// 255 * 128 * 65793 is the last such sum below 2^31.
func.func @fits(%x: tensor<65793x!x>, %w: tensor<1x65793x!w>) -> !acc {
  %y = qnn.dense %x, %w : (tensor<65793x!x>, tensor<1x65793x!w>) -> !acc
  return %y : !acc
}

func.func @overflows(%x: tensor<65794x!x>, %w: tensor<1x65794x!w>) -> !acc {
  // expected-error @+1 {{'qnn.dense' op may overflow 32 bits: its sum can reach 2147516160}}
  %y = qnn.dense %x, %w : (tensor<65794x!x>, tensor<1x65794x!w>) -> !acc
  return %y : !acc
}
