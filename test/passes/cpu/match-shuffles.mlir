// RUN: qopt %s --qopt-match-shuffles | FileCheck %s

#swap = affine_map<(p, a, b) -> (p, b, a)>
#same = affine_map<(p, a, b) -> (p, a, b)>

// CHECK-LABEL: @channels
// CHECK-NOT: linalg.generic
// CHECK: kernel.shuffle %arg0 [0, 3, 1, 4, 2, 5]
func.func @channels(%x: tensor<5x6xi8>) -> tensor<5x6xi8> {
  %split = tensor.expand_shape %x [[0], [1, 2]] output_shape [5, 2, 3]
    : tensor<5x6xi8> into tensor<5x2x3xi8>
  %empty = tensor.empty() : tensor<5x3x2xi8>
  %swapped = linalg.generic {indexing_maps = [#swap, #same],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%split : tensor<5x2x3xi8>) outs(%empty : tensor<5x3x2xi8>) {
  ^bb0(%in: i8, %out: i8):
    linalg.yield %in : i8
  } -> tensor<5x3x2xi8>
  %y = tensor.collapse_shape %swapped [[0], [1, 2]] : tensor<5x3x2xi8> into tensor<5x6xi8>
  return %y : tensor<5x6xi8>
}

// CHECK-LABEL: @across_rows
// CHECK-NOT: kernel.shuffle
// CHECK: linalg.generic
func.func @across_rows(%x: tensor<5x3x3xi8>, %init: tensor<5x3x3xi8>) -> tensor<5x3x3xi8> {
  %y = linalg.generic {indexing_maps = [#swap, #same],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x : tensor<5x3x3xi8>) outs(%init : tensor<5x3x3xi8>) {
  ^bb0(%in: i8, %out: i8):
    linalg.yield %in : i8
  } -> tensor<5x3x3xi8>
  return %y : tensor<5x3x3xi8>
}
