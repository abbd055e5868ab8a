// RUN: qopt %s --qopt-quantize | FileCheck %s

!x = tensor<?x4xf32>
!y = tensor<?x2xf32>

// CHECK-LABEL: @per_row
// CHECK:      %[[MIN:.+]] = qnn.reduce_min %arg0 axes [1]
// CHECK:      %[[STEP:.+]] = qnn.max
// CHECK:      %[[X:.+]] = qnn.quantize {{.*}} to tensor<?x4x!quant.uniform<u8:f32, 1.000000e+00>>
// CHECK:      %[[OFFSETS:.+]] = qnn.mul %[[MIN]],
// CHECK-NEXT: %[[SUMS:.+]] = qnn.dense %[[X]],
// CHECK-NEXT: %[[REAL:.+]] = qnn.dequantize %[[SUMS]]
// CHECK-NEXT: %[[SCALED:.+]] = qnn.mul %[[REAL]], %[[STEP]]
// CHECK-NEXT: qnn.add %[[SCALED]], %[[OFFSETS]]
func.func @per_row(%x: !x) -> !y attributes {qnn.recipe = {input_form = "per-row"}} {
  %w = qnn.constant dense<[[1.0, -2.0, 3.0, 0.5], [0.0, 1.0, -1.0, 2.0]]> : tensor<2x4xf32>
  %y = qnn.dense %x, %w : (!x, tensor<2x4xf32>) -> !y
  return %y : !y
}

// CHECK-LABEL: @two_bytes
// CHECK:      %[[HIGH:.+]] = qnn.quantize %arg0
// CHECK-NEXT: %[[COARSE:.+]] = qnn.dequantize %[[HIGH]]
// CHECK-NEXT: %[[REST:.+]] = qnn.sub %arg0, %[[COARSE]]
// CHECK-NEXT: %[[LOW:.+]] = qnn.quantize %[[REST]]
// CHECK:      qnn.dense %[[HIGH]], %[[W:[0-9]+]]
// CHECK:      qnn.dense %[[LOW]], %[[W]]
func.func @two_bytes(%x: !x {qnn.range = array<f32: -1.0, 1.0>}) -> !y
    attributes {qnn.recipe = {input_form = "16-bit"}} {
  %w = qnn.constant dense<[[1.0, -2.0, 3.0, 0.5], [0.0, 1.0, -1.0, 2.0]]> : tensor<2x4xf32>
  %y = qnn.dense %x, %w : (!x, tensor<2x4xf32>) -> !y
  return %y : !y
}

// This window mixes rows, so they must share a scale.
// CHECK-LABEL: @window
// CHECK-NOT: qnn.reduce_min
// CHECK:     qnn.quantize %arg0
func.func @window(%x: tensor<1x5x1xf32> {qnn.range = array<f32: -1.0, 1.0>}) -> tensor<1x4x1xf32>
    attributes {qnn.recipe = {input_form = "per-row"}} {
  %w = qnn.constant dense<[[[1.0], [-2.0]]]> : tensor<1x2x1xf32>
  %y = qnn.conv %x, %w : (tensor<1x5x1xf32>, tensor<1x2x1xf32>) -> tensor<1x4x1xf32>
  return %y : tensor<1x4x1xf32>
}
