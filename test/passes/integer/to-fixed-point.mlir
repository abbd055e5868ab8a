// RUN: qopt %s --qopt-to-fixed-point | FileCheck %s

!sums = tensor<2x!quant.uniform<i32:f32:0, {0.3, 1.5}>>
!byte = tensor<2x!quant.uniform<i8:f32, 1.0>>

// CHECK-LABEL: func.func @wide
// CHECK-SAME:    integer_only = true
// CHECK-NEXT:    qnn.rescale %arg0 times [1288490189, 1610612736] shifts [32, 30] ties_away
func.func @wide(%x: !sums) -> !byte attributes {qnn.recipe = {ties = "away"}} {
  %y = qnn.requantize %x : !sums to !byte
  return %y : !byte
}

!bits20 = tensor<2x!quant.uniform<i32<-524287:524287>:f32, 2.0e-5>>
!six = tensor<2x!quant.uniform<i8<-127:127>:f32, 0.047244094488188976>>

// CHECK-LABEL: func.func @narrow
// CHECK-NEXT:    qnn.rescale %arg0 pre_shifts [12] times [7272811] shifts [22]
func.func @narrow(%x: !bits20) -> !six
    attributes {qnn.recipe = {product_bits = 32, shift_bits = 0}} {
  %y = qnn.requantize %x : !bits20 to !six
  return %y : !six
}

// At 0.3, 1000 saturates a byte and 100 does not.
// CHECK-LABEL: func.func @clips
// CHECK-NEXT:    qnn.rescale %arg0
// CHECK-NEXT:    %[[C:.+]] = qnn.clip %arg0 min -1.000000e+02
// CHECK-NEXT:    qnn.rescale %[[C]]
func.func @clips(%x: !sums) -> (!byte, !byte) {
  %0 = qnn.clip %x min -1000.0 max 1000.0 : !sums
  %1 = qnn.requantize %0 : !sums to !byte
  %2 = qnn.clip %x min -100.0 max 100.0 : !sums
  %3 = qnn.requantize %2 : !sums to !byte
  return %1, %3 : !byte, !byte
}

// The conversions at the ports have a float side, so no multiplier can replace them.
// CHECK-LABEL: func.func @ports
// CHECK-NEXT:    %[[Q:.+]] = qnn.quantize %arg0
// CHECK-NEXT:    %[[Y:.+]] = qnn.dequantize %[[Q]]
// CHECK-NEXT:    return %[[Y]]
func.func @ports(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = qnn.quantize %x : tensor<2xf32> to !byte
  %1 = qnn.dequantize %0 : !byte to tensor<2xf32>
  return %1 : tensor<2xf32>
}
