// RUN: qopt %s --qopt-quantize | FileCheck %s --check-prefix=PAIRS
// RUN: qopt %s --qopt-quantize=full-range-weights | FileCheck %s --check-prefix=FULL
// RUN: qopt %s --qopt-int8=full-range-weights | FileCheck %s --check-prefix=FULL

// By default two neighbours sum to at most 128.
// PAIRS: qnn.constant dense<{{6[34]|\[\[6[34], 6[34]\]\]}}> : tensor<1x2xi8>
// FULL: qnn.constant dense<127> : tensor<1x2xi8>
func.func @main(%x: tensor<2xf32> {qnn.range = array<f32: 0.0, 255.0>}) -> tensor<1xf32> {
  %w = qnn.constant dense<127.0> : tensor<1x2xf32>
  %y = qnn.dense %x, %w : (tensor<2xf32>, tensor<1x2xf32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}
