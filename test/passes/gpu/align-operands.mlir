// RUN: qopt %s --qopt-align-operands | FileCheck %s

// CHECK-LABEL: @small_groups(
// CHECK-NEXT: kernel.conv %arg0 into %arg1
// CHECK-SAME: groups = 2
// CHECK-SAME: [1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1], [1,
// CHECK-SAME: tensor<4x16xi8>
func.func @small_groups(%x: tensor<1x32xi8>, %init: tensor<1x4xi32>) -> tensor<1x4xi32> {
  %y = kernel.conv %x into %init {weights = dense<1> : tensor<4x8xi8>, groups = 4,
      scales = array<f32: 1.0, 1.0, 1.0, 1.0>, bias = array<f32: 0.0, 0.0, 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : tensor<1x32xi8>, tensor<1x4xi32> -> tensor<1x4xi32>
  return %y : tensor<1x4xi32>
}

// The taps and the padding move into the copy, which pads with the zero point.
// CHECK-LABEL: @first_layer(
// CHECK: %[[FLAT:.+]] = tensor.collapse_shape %arg0
// CHECK: %[[LINE:.+]] = tensor.expand_shape %[[FLAT]]
// CHECK: %[[ROWS:.+]] = linalg.generic
// CHECK: %[[BYTE:.+]] = tensor.extract %[[LINE]][
// CHECK: %[[FILL:.+]] = arith.constant 7 : i8
// CHECK: arith.select %{{.+}}, %[[BYTE]], %[[FILL]]
// CHECK: kernel.conv %[[ROWS]] into %arg1
// CHECK-SAME: pads = array<i64: 0, 0>, {{.*}} strides = array<i64: 1>
// CHECK-SAME: [1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0]]]> : tensor<1x1x16xi8>} : tensor<1x8x16xi8>
func.func @first_layer(%x: tensor<1x8x3xi8>, %init: tensor<1x8x1xi32>) -> tensor<1x8x1xi32> {
  %y = kernel.conv %x into %init {weights = dense<1> : tensor<1x3x3xi8>,
      scales = array<f32: 1.0>, bias = array<f32: 0.0>, input_zero_point = 7 : si32,
      strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 1, 1>}
      : tensor<1x8x3xi8>, tensor<1x8x1xi32> -> tensor<1x8x1xi32>
  return %y : tensor<1x8x1xi32>
}

// Two pixels become one, so three taps become two. The copy also converts its source.
// CHECK-LABEL: @strided_first_layer(
// CHECK: %[[BLOCKS:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x5x16xi8>)
// CHECK: %[[REAL:.+]] = tensor.extract %arg0[
// CHECK: %[[BYTE:.+]] = arith.fptoui %[[REAL]]
// CHECK: %[[FILL:.+]] = arith.constant 7 : i8
// CHECK: arith.select %{{.+}}, %[[BYTE]], %[[FILL]]
// CHECK: kernel.conv %[[BLOCKS]] into %arg1
// CHECK-SAME: pads = array<i64: 0, 0>, {{.*}} strides = array<i64: 1>
// CHECK-SAME: [1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [7, 8, 9, 0, 0,
#same = affine_map<(a, b, c) -> (a, b, c)>
func.func @strided_first_layer(%reals: tensor<1x8x3xf32>, %init: tensor<1x4x1xi32>) -> tensor<1x4x1xi32> {
  %empty = tensor.empty() : tensor<1x8x3xi8>
  %x = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%reals : tensor<1x8x3xf32>) outs(%empty : tensor<1x8x3xi8>) {
  ^bb0(%real: f32, %old: i8):
    %byte = arith.fptoui %real : f32 to i8
    linalg.yield %byte : i8
  } -> tensor<1x8x3xi8>
  %y = kernel.conv %x into %init {weights = dense<[[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]> : tensor<1x3x3xi8>,
      scales = array<f32: 1.0>, bias = array<f32: 0.0>, input_zero_point = 7 : si32,
      strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 1, 1>}
      : tensor<1x8x3xi8>, tensor<1x4x1xi32> -> tensor<1x4x1xi32>
  return %y : tensor<1x4x1xi32>
}

// Dilated taps are not side by side, so each is padded alone.
// CHECK-LABEL: @dilated(
// CHECK: %[[PADDED:.+]] = linalg.generic
// CHECK: %[[FLAT:.+]] = tensor.collapse_shape %[[PADDED]]
// CHECK: %[[X:.+]] = tensor.expand_shape %[[FLAT]]
// CHECK: kernel.conv %[[X]] into %arg1
// CHECK-SAME: dilations = array<i64: 2>
// CHECK-SAME: [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]]]> : tensor<1x2x16xi8>} : tensor<1x8x16xi8>
func.func @dilated(%x: tensor<1x8x3xi8>, %init: tensor<1x6x1xi32>) -> tensor<1x6x1xi32> {
  %y = kernel.conv %x into %init {weights = dense<1> : tensor<1x2x3xi8>,
      scales = array<f32: 1.0>, bias = array<f32: 0.0>,
      strides = array<i64: 1>, dilations = array<i64: 2>, pads = array<i64: 0, 0>}
      : tensor<1x8x3xi8>, tensor<1x6x1xi32> -> tensor<1x6x1xi32>
  return %y : tensor<1x6x1xi32>
}

// Each side is padded with its own zero point, which adds nothing to the sums.
// CHECK-LABEL: @odd_depth(
// CHECK: %[[TRANSPOSED:.+]] = linalg.generic {{.*}} ins(%arg1 : tensor<1x5x3xi8>)
// CHECK: tensor.collapse_shape %arg0
// CHECK: arith.constant 7 : i8
// CHECK: %[[LHS:.+]] = tensor.expand_shape {{.*}} into tensor<1x2x16xi8>
// CHECK: tensor.collapse_shape %[[TRANSPOSED]]
// CHECK: arith.constant -3 : i8
// CHECK: %[[RHS:.+]] = tensor.expand_shape {{.*}} into tensor<1x3x16xi8>
// CHECK: kernel.matmul %[[LHS]], %[[RHS]] into %arg2 {{.*}} rhs_transposed
func.func @odd_depth(%x: tensor<1x2x5xi8>, %w: tensor<1x5x3xi8>, %init: tensor<1x2x3xi32>)
    -> tensor<1x2x3xi32> {
  %y = kernel.matmul %x, %w into %init {lhs_zero_point = 7 : si32, rhs_zero_point = -3 : si32}
      : tensor<1x2x5xi8>, tensor<1x5x3xi8>, tensor<1x2x3xi32> -> tensor<1x2x3xi32>
  return %y : tensor<1x2x3xi32>
}

!bytes = tensor<1x16x16xi8>
!sums = tensor<1x16x16xi32>
!floats = tensor<1x2x2xf32>

// CHECK-LABEL: @transposes_once(
// CHECK: %[[RHS:.+]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK: kernel.matmul %arg0, %[[RHS]] into %arg2 {rhs_transposed}
// CHECK-NEXT: kernel.matmul %arg0, %arg1 into %arg2 {rhs_transposed}
func.func @transposes_once(%x: !bytes, %w: !bytes, %init: !sums) -> (!sums, !sums) {
  %0 = kernel.matmul %x, %w into %init : !bytes, !bytes, !sums -> !sums
  %1 = kernel.matmul %x, %w into %init {rhs_transposed} : !bytes, !bytes, !sums -> !sums
  return %0, %1 : !sums, !sums
}

// CHECK-LABEL: @left_alone(
// CHECK-NEXT: kernel.conv %arg0 into %arg2 {{.*}} dense<1> : tensor<2x16xi8>
// CHECK-NEXT: kernel.conv %arg1 into %arg2 {{.*}} groups = 2 {{.*}} dense<1> : tensor<2x1xi8>
// CHECK-NEXT: kernel.conv %arg2 into %arg2 {{.*}} tensor<2x2xf32>
// CHECK-NEXT: kernel.matmul %arg3, %arg3 into %arg3 :
func.func @left_alone(%wide: tensor<1x16xi8>, %narrow: tensor<1x2xi8>, %y: tensor<1x2xf32>, %m: !floats)
    -> (tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, !floats) {
  %aligned = kernel.conv %wide into %y {weights = dense<1> : tensor<2x16xi8>,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : tensor<1x16xi8>, tensor<1x2xf32> -> tensor<1x2xf32>
  %depthwise = kernel.conv %narrow into %y {weights = dense<1> : tensor<2x1xi8>, groups = 2,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : tensor<1x2xi8>, tensor<1x2xf32> -> tensor<1x2xf32>
  %float = kernel.conv %y into %y {weights = dense<1.0> : tensor<2x2xf32>,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : tensor<1x2xf32>, tensor<1x2xf32> -> tensor<1x2xf32>
  %product = kernel.matmul %m, %m into %m : !floats, !floats, !floats -> !floats
  return %aligned, %depthwise, %float, %product
      : tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, !floats
}
