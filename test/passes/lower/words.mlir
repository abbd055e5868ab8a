// RUN: qopt %s --qopt-quantize --qopt-merge-bytes | FileCheck %s --check-prefix=MERGED
// RUN: qopt %s --qopt-quantize --qopt-expand-words | FileCheck %s --check-prefix=EXPANDED

!x = tensor<1x5x2xf32>
!y = tensor<1x5x1xf32>

// MERGED-LABEL: @two_bytes
// MERGED:      %[[X:.+]] = qnn.quantize %arg0 {{.*}}i16<-32767:32767>
// MERGED:      %[[PADDED:.+]] = qnn.pad %[[X]]
// MERGED-NEXT: %[[SUMS:.+]] = qnn.conv %[[PADDED]],
// MERGED-NEXT: %[[Y:.+]] = qnn.dequantize %[[SUMS]]
// MERGED-NEXT: return %[[Y]]
// EXPANDED-LABEL: @two_bytes
// EXPANDED-COUNT-2: qnn.conv {{.*}}u8:f32
func.func @two_bytes(%x: !x {qnn.range = array<f32: -1.0, 1.0>}) -> !y
    attributes {qnn.recipe = {input_form = "16-bit"}} {
  %w = qnn.constant dense<[[[1.0, -2.0], [3.0, 0.5]]]> : tensor<1x2x2xf32>
  %p = qnn.pad %x low [0, 1, 0] high [0, 0, 0] fill 0.0 : !x -> tensor<1x6x2xf32>
  %y = qnn.conv %p, %w : (tensor<1x6x2xf32>, tensor<1x2x2xf32>) -> !y
  return %y : !y
}

// The sums of so many words could overflow.
// MERGED-LABEL: @deep
// MERGED-COUNT-2: qnn.dense {{.*}}u8:f32
func.func @deep(%x: tensor<1x4096xf32> {qnn.range = array<f32: -1.0, 1.0>}) -> tensor<1x1xf32>
    attributes {qnn.recipe = {input_form = "16-bit"}} {
  %w = qnn.constant dense<1.0> : tensor<1x4096xf32>
  %y = qnn.dense %x, %w : (tensor<1x4096xf32>, tensor<1x4096xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// MERGED-LABEL: @words
// MERGED:      qnn.conv {{.*}}quant.uniform<i16{{.*}}quant.uniform<i16
// EXPANDED-LABEL: @words
// EXPANDED:      %[[PADDED:.+]] = qnn.pad %arg0
// EXPANDED-NEXT: %[[W:.+]] = qnn.constant {{.*}} : tensor<1x2x2xf32>
// EXPANDED-NEXT: %[[Y:.+]] = qnn.conv %[[PADDED]], %[[W]]
// EXPANDED-NEXT: return %[[Y]]
func.func @words(%x: !x {qnn.range = array<f32: -1.0, 1.0>}) -> !y
    attributes {qnn.recipe = {input_form = "16-bit-both"}} {
  %w = qnn.constant dense<[[[1.0, -2.0], [3.0, 0.5]]]> : tensor<1x2x2xf32>
  %p = qnn.pad %x low [0, 1, 0] high [0, 0, 0] fill 0.0 : !x -> tensor<1x6x2xf32>
  %y = qnn.conv %p, %w : (tensor<1x6x2xf32>, tensor<1x2x2xf32>) -> !y
  return %y : !y
}
