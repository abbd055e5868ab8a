// RUN: qopt %s --qopt-quantize-ports | FileCheck %s

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<u8:f32, 0.5>>

// CHECK-LABEL: func.func @raw
// CHECK-SAME:    (%[[X:.+]]: tensor<2x2x!quant.uniform<u8:f32, 5.000000e-01>>)
// CHECK-SAME:    -> tensor<2x2x!quant.uniform<i8<-7:7>:f32, 2.000000e+00>>
// CHECK-NEXT:    qnn.transpose %[[X]]
func.func @raw(%x: !f) -> !f
    attributes {qnn.recipe = {raw_inputs = true, raw_outputs = true, output_bits = 4}} {
  %0 = qnn.transpose %x [1, 0] : !f -> !f
  %1 = qnn.quantize %0 {qnn.range = array<f32: 0.0, 14.0>} : !f to !q
  %2 = qnn.dequantize %1 : !q to !f
  return %2 : !f
}

// CHECK-LABEL: func.func @rounded
// CHECK-NEXT:    %[[Q:.+]] = qnn.quantize %arg0 {{.*}}i8<-127:127>:f32, 2.000000e+00>>
// CHECK-NEXT:    %[[X:.+]] = qnn.dequantize %[[Q]]
// CHECK-NEXT:    qnn.tanh %[[X]]
func.func @rounded(%x: !f {qnn.range = array<f32: -254.0, 3.0>}) -> !f
    attributes {qnn.recipe = {input_bits = 8}} {
  %y = qnn.tanh %x : !f
  return %y : !f
}

// CHECK-LABEL: func.func @not_asked
// CHECK-NEXT:    return %arg0
func.func @not_asked(%x: !f) -> !f {
  return %x : !f
}
