// RUN: qopt %s --qopt-raise-linalg=strict | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=tensor.

// As torch-mlir leaves a padded convolution with a bias, and a relu.
// CHECK-LABEL: func.func @conv
// CHECK-SAME:    (%[[X:.+]]: tensor<1x3x8x8xf32>, %[[W:.+]]: tensor<4x3x3x3xf32>, %[[B:.+]]: tensor<4xf32>)
// CHECK-DAG:     %[[R:.+]] = qnn.reshape %[[B]]
// CHECK-DAG:     %[[C:.+]] = qnn.conv %[[X]], %[[W]] strides [2, 2] pads [1, 1, 1, 1] channels_first
// CHECK:         %[[S:.+]] = qnn.add %[[C]], %[[R]]
// CHECK:         %[[Y:.+]] = qnn.relu %[[S]]
// CHECK:         return %[[Y]]
#each = affine_map<(n, c, h, w) -> (n, c, h, w)>
!y = tensor<1x4x4x4xf32>
func.func @conv(%x: tensor<1x3x8x8xf32>, %w: tensor<4x3x3x3xf32>, %b: tensor<4xf32>) -> !y {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%n: index, %c: index, %i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<1x3x8x8xf32> to tensor<1x3x10x10xf32>
  %empty = tensor.empty() : !y
  %bias = linalg.broadcast ins(%b : tensor<4xf32>) outs(%empty : !y) dimensions = [0, 2, 3]
  %sum = linalg.conv_2d_nchw_fchw {strides = dense<2> : vector<2xi64>}
      ins(%padded, %w : tensor<1x3x10x10xf32>, tensor<4x3x3x3xf32>) outs(%bias : !y) -> !y
  %y = linalg.generic {indexing_maps = [#each, #each],
                       iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%sum : !y) outs(%empty : !y) {
  ^bb0(%in: f32, %out: f32):
    %positive = arith.cmpf ugt, %in, %zero : f32
    %relu = arith.select %positive, %in, %zero : f32
    linalg.yield %relu : f32
  } -> !y
  return %y : !y
}

// Weights that are repeated for each batch stay one matrix.
// CHECK-LABEL: func.func @dense
// CHECK:         %[[Y:.+]] = qnn.matmul %arg0, %{{.+}} : (tensor<2x3x5xf32>, tensor<5x4xf32>)
// CHECK:         return %[[Y]]
func.func @dense(%x: tensor<2x3x5xf32>, %w: tensor<5x4xf32>) -> tensor<2x3x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x3x4xf32>
  %empty = tensor.empty() : tensor<2x5x4xf32>
  %repeated = linalg.broadcast ins(%w : tensor<5x4xf32>) outs(%empty : tensor<2x5x4xf32>) dimensions = [0]
  %y = linalg.batch_matmul ins(%x, %repeated : tensor<2x3x5xf32>, tensor<2x5x4xf32>)
      outs(%zero : tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return %y : tensor<2x3x4xf32>
}

// A sum of windows, divided by their size.
// CHECK-LABEL: func.func @mean_pool
// CHECK-NEXT:    %[[Y:.+]] = qnn.average_pool %arg0 window [2, 2] strides [2, 2]
// CHECK-NEXT:    return %[[Y]]
!pooled = tensor<1x2x2x3xf32>
func.func @mean_pool(%x: tensor<1x4x4x3xf32>) -> !pooled {
  %zero = arith.constant dense<0.0> : !pooled
  %four = arith.constant dense<4.0> : !pooled
  %window = tensor.empty() : tensor<2x2xf32>
  %sum = linalg.pooling_nhwc_sum {strides = dense<2> : vector<2xi64>}
      ins(%x, %window : tensor<1x4x4x3xf32>, tensor<2x2xf32>) outs(%zero : !pooled) -> !pooled
  %y = linalg.div ins(%sum, %four : !pooled, !pooled) outs(%zero : !pooled) -> !pooled
  return %y : !pooled
}

// CHECK-LABEL: func.func @softmax
// CHECK-NEXT:    %[[Y:.+]] = qnn.softmax %arg0 axis 1
// CHECK-NEXT:    return %[[Y]]
func.func @softmax(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x3xf32>) outs(%x : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// CHECK-LABEL: func.func @embedding
// CHECK-NEXT:    %[[Y:.+]] = qnn.gather %arg0, %arg1 axis 0
// CHECK-NEXT:    return %[[Y]]
func.func @embedding(%table: tensor<9x4xf32>, %ids: tensor<3xi64>) -> tensor<3x4xf32> {
  %empty = tensor.empty() : tensor<3x4xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi64>) outs(%empty : tensor<3x4xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %element = tensor.extract %table[%row, %column] : tensor<9x4xf32>
    linalg.yield %element : f32
  } -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}
