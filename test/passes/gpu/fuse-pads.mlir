// RUN: qopt %s --qopt-fuse-pads | FileCheck %s

#same = affine_map<(i, j) -> (i, j)>

// CHECK-LABEL: @pool(
// CHECK-NOT: tensor.pad
// CHECK: linalg.generic {{[^%]+}} outs(%arg1 :
// CHECK: %[[INSIDE:.+]] = arith.cmpi ult
// CHECK: %[[ELEMENT:.+]] = tensor.extract %arg0[
// CHECK: %[[FIRST:.+]] = arith.select %[[INSIDE]], %[[ELEMENT]],
// CHECK: tensor.extract %arg0[
// CHECK: %[[SECOND:.+]] = arith.select
// CHECK: arith.maxui %[[FIRST]], %[[SECOND]]
func.func @pool(%x: tensor<5x16xi8>, %init: tensor<3x16xi8>) -> tensor<3x16xi8> {
  %fill = arith.constant 0 : i8
  %padded = tensor.pad %x low[1, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : i8
  } : tensor<5x16xi8> to tensor<6x16xi8>
  %even = tensor.extract_slice %padded[0, 0] [3, 16] [2, 1] : tensor<6x16xi8> to tensor<3x16xi8>
  %odd = tensor.extract_slice %padded[1, 0] [3, 16] [2, 1] : tensor<6x16xi8> to tensor<3x16xi8>
  %y = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%even, %odd : tensor<3x16xi8>, tensor<3x16xi8>) outs(%init : tensor<3x16xi8>) {
  ^bb0(%a: i8, %b: i8, %old: i8):
    %greater = arith.maxui %a, %b : i8
    linalg.yield %greater : i8
  } -> tensor<3x16xi8>
  return %y : tensor<3x16xi8>
}

// Only the padded tensor gives the reduction its length.
// CHECK-LABEL: @bounds_a_loop(
// CHECK: %[[PADDED:.+]] = tensor.pad
// CHECK: linalg.generic {{.*}} ins(%[[PADDED]] :
func.func @bounds_a_loop(%x: tensor<2x5xf32>, %init: tensor<2xf32>) -> tensor<2xf32> {
  %fill = arith.constant 1.0 : f32
  %padded = tensor.pad %x low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<2x5xf32> to tensor<2x6xf32>
  %y = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%padded : tensor<2x6xf32>) outs(%init : tensor<2xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %next = arith.addf %a, %sum : f32
    linalg.yield %next : f32
  } -> tensor<2xf32>
  return %y : tensor<2xf32>
}
