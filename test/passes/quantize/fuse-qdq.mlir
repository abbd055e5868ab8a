// RUN: qopt %s --qopt-fuse-qdq --verify-diagnostics | FileCheck %s

!f = tensor<2x2xf32>
!x = tensor<2x2x!quant.uniform<u8:f32, 0.5:3>>
!y = tensor<2x2x!quant.uniform<u8:f32, 2.0>>
!w = tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
!b = tensor<2x!quant.uniform<i32:f32:0, {0.25, 0.125}>>

// CHECK-LABEL: @layer
// CHECK-NEXT: %[[SUM:.+]] = qnn.dense %arg0, %arg1, %arg2 {{.*}} -> tensor<2x2x!quant.uniform<i32:f32:1, {2.500000e-01,1.250000e-01}>>
// CHECK-NEXT: %[[Y:.+]] = qnn.dequantize %[[SUM]]
// CHECK-NEXT: return %[[Y]]
func.func @layer(%x: !x, %w: !w, %b: !b) -> !f {
  %0 = qnn.dequantize %x : !x to !f
  %1 = qnn.dequantize %w : !w to !f
  %2 = qnn.dequantize %b : !b to tensor<2xf32>
  %3 = qnn.dense %0, %1, %2 : (!f, !f, tensor<2xf32>) -> !f
  return %3 : !f
}

// CHECK-LABEL: @float_bias
// CHECK-NEXT: %[[SUM:.+]] = qnn.dense %arg0, %arg1 :
// CHECK-NEXT: %[[Y:.+]] = qnn.dequantize %[[SUM]]
// CHECK-NEXT: qnn.add %[[Y]], %arg2
func.func @float_bias(%x: !x, %w: !w, %b: tensor<2xf32>) -> !f {
  %0 = qnn.dequantize %x : !x to !f
  %1 = qnn.dequantize %w : !w to !f
  %2 = qnn.dense %0, %1, %b : (!f, !f, tensor<2xf32>) -> !f
  return %2 : !f
}

// CHECK-LABEL: @float_layers
// CHECK: qnn.matmul {{.*}} -> tensor<2x2xf32>
// CHECK: qnn.dense {{.*}} -> tensor<2x2xf32>
func.func @float_layers(%x: !x, %w: !w) -> (!f, !f) {
  %0 = qnn.dequantize %x : !x to !f
  %1 = qnn.dequantize %w : !w to !f
  // expected-warning @+1 {{runs in float, as its weights' scales are not per output channel}}
  %2 = qnn.matmul %0, %1 : (!f, !f) -> !f
  // expected-warning @+1 {{runs in float, as it needs 8-bit operands, and an input with one scale}}
  %3 = qnn.dense %1, %1 : (!f, !f) -> !f
  return %2, %3 : !f, !f
}

// The fill becomes the zero point, and the last two conversions cancel.
// CHECK-LABEL: @selections
// CHECK-NEXT: %[[SLICE:.+]] = qnn.slice %arg0
// CHECK-NEXT: %[[PAD:.+]] = qnn.pad %[[SLICE]] {{.*}} fill 3.0
// CHECK-NEXT: return %[[PAD]]
func.func @selections(%x: !x) -> !x {
  %0 = qnn.dequantize %x : !x to !f
  %1 = qnn.slice %0 axes [0] starts [0] ends [1] : !f -> tensor<1x2xf32>
  %2 = qnn.pad %1 low [1, 0] high [0, 0] fill 0.0 : tensor<1x2xf32> -> !f
  %3 = qnn.quantize %2 : !f to !x
  return %3 : !x
}

// CHECK-LABEL: @bound_between_steps
// CHECK-NEXT: %[[X:.+]] = qnn.dequantize %arg0
// CHECK-NEXT: qnn.clip %[[X]]
func.func @bound_between_steps(%x: !x) -> !f {
  %0 = qnn.dequantize %x : !x to !f
  %1 = qnn.clip %0 min 0.0 max 0.75 : !f
  return %1 : !f
}

!joined = tensor<4x2x!quant.uniform<u8:f32, 2.0>>

// CHECK-LABEL: @concats
// CHECK: %[[ALL:.+]] = qnn.concat %arg0, %arg1
// CHECK: %[[REAL:.+]] = qnn.concat %{{.+}}, %arg2
// CHECK: %[[MIXED:.+]] = qnn.quantize %[[REAL]]
// CHECK: return %[[ALL]], %[[MIXED]]
func.func @concats(%x: !x, %y: !y, %f: !f) -> (!joined, !joined) {
  %0 = qnn.dequantize %x : !x to !f
  %1 = qnn.dequantize %y : !y to !f
  %2 = qnn.concat %0, %1 axis 0 : (!f, !f) -> tensor<4x2xf32>
  %3 = qnn.quantize %2 : tensor<4x2xf32> to !joined
  %4 = qnn.concat %0, %f axis 0 : (!f, !f) -> tensor<4x2xf32>
  %5 = qnn.quantize %4 : tensor<4x2xf32> to !joined
  return %3, %5 : !joined, !joined
}

!alike = tensor<2x!quant.uniform<i32:f32:0, {0.25, 0.25}>>
!sum = tensor<2x!quant.uniform<i32:f32, 0.25>>

// CHECK-LABEL: @sums
// CHECK-NEXT: qnn.reinterpret %arg0
// CHECK-NEXT: qnn.dequantize %arg1
func.func @sums(%alike: !alike, %b: !b) -> (!sum, !sum) {
  %0 = qnn.dequantize %alike : !alike to tensor<2xf32>
  %1 = qnn.quantize %0 : tensor<2xf32> to !sum
  %2 = qnn.dequantize %b : !b to tensor<2xf32>
  %3 = qnn.quantize %2 : tensor<2xf32> to !sum
  return %1, %3 : !sum, !sum
}
