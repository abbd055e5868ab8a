// RUN: qopt %s --qopt-insert-requantize | FileCheck %s --implicit-check-not=qnn.requantize
// RUN: qopt %s --qopt-insert-requantize --qopt-insert-requantize | FileCheck %s --implicit-check-not=qnn.requantize

!f = tensor<2x2xf32>
!a = tensor<2x2x!quant.uniform<u8:f32, 0.5:3>>
!b = tensor<2x2x!quant.uniform<i8:f32, 64.0>>
!w = tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
!bias = tensor<2x!quant.uniform<i32:f32:0, {0.5, 1.0}>>
!acc = tensor<2x2x!quant.uniform<i32:f32:1, {0.5, 1.0}>>
!wide = tensor<2x2x!quant.uniform<i32:f32, 0.125>>

// CHECK-LABEL: @merges
// CHECK-NEXT: %[[Y:.+]] = qnn.requantize %arg0 {qnn.name = "y"}
// CHECK-NEXT: return %[[Y]], %arg0
func.func @merges(%x: !a) -> (!b, !a) {
  %0 = qnn.dequantize %x : !a to !f
  %1 = qnn.quantize %0 {qnn.name = "y"} : !f to !b
  %2 = qnn.dequantize %x : !a to !f
  %3 = qnn.quantize %2 : !f to !a
  return %1, %3 : !b, !a
}

// CHECK-LABEL: @does_not_merge
// CHECK-COUNT-2: qnn.quantize
func.func @does_not_merge(%x: !a, %rows: !w) -> (!f, !b, !acc) {
  %shared = qnn.dequantize %x : !a to !f
  %0 = qnn.quantize %shared : !f to !b
  %other_axis = qnn.dequantize %rows : !w to !f
  %1 = qnn.quantize %other_axis : !f to !acc
  return %shared, %0, %1 : !f, !b, !acc
}

// CHECK-LABEL: @layer
// CHECK-NEXT: %[[P:.+]] = qnn.dense %arg0, %arg1 : {{.*}} -> {{.*}}<i32:f32:1, {5.000000e-01,1.000000e+00}>>
// CHECK-NEXT: %[[Y:.+]] = qnn.requantize %[[P]]
// CHECK-NEXT: return %[[Y]]
func.func @layer(%x: !a, %w: !w) -> !b {
  %y = qnn.dense %x, %w : (!a, !w) -> !b
  return %y : !b
}

// CHECK-LABEL: @bias_on_the_accumulators_scale
// CHECK-NEXT: %[[P:.+]] = qnn.dense %arg0, %arg1 :
// CHECK-NEXT: %[[SUM:.+]] = qnn.add %[[P]], %arg2 : {{.*}} -> {{.*}}<i32:f32:1, {5.000000e-01,1.000000e+00}>>
// CHECK-NEXT: qnn.requantize %[[SUM]]
func.func @bias_on_the_accumulators_scale(%x: !a, %w: !w, %b: !bias) -> !b {
  %y = qnn.dense %x, %w, %b : (!a, !w, !bias) -> !b
  return %y : !b
}

// 64 / 256
// CHECK-LABEL: @narrow_difference
// CHECK-NEXT: %[[A:.+]] = qnn.requantize %arg0 {{.*}} to {{.*}}<i32:f32, 2.500000e-01>>
// CHECK-NEXT: %[[B:.+]] = qnn.requantize %arg1 {{.*}} to {{.*}}<i32:f32, 2.500000e-01>>
// CHECK-NEXT: %[[D:.+]] = qnn.sub %[[A]], %[[B]]
// CHECK-NEXT: qnn.requantize %[[D]] {{.*}} to {{.*}}<i8:f32, 6.400000e+01>>
func.func @narrow_difference(%a: !a, %b: !b) -> !b {
  %y = qnn.sub %a, %b : (!a, !b) -> !b
  return %y : !b
}

// CHECK-LABEL: @wide_sum
// CHECK-NEXT: %[[A:.+]] = qnn.requantize %arg0 {{.*}} to {{.*}}<i32:f32, 1.250000e-01>>
// CHECK-NEXT: %[[Y:.+]] = qnn.add %[[A]], %arg1
// CHECK-NEXT: return %[[Y]]
func.func @wide_sum(%a: !a, %b: !wide) -> !wide {
  %y = qnn.add %a, %b : (!a, !wide) -> !wide
  return %y : !wide
}

// CHECK-LABEL: @concat
// CHECK-NEXT: %[[A:.+]] = qnn.requantize %arg0 {{.*}} to {{.*}}<i8:f32, 6.400000e+01>>
// CHECK-NEXT: qnn.concat %[[A]], %arg1
func.func @concat(%a: !a, %b: !b) {
  %y = qnn.concat %a, %b axis 0 : (!a, !b) -> tensor<4x2x!quant.uniform<i8:f32, 64.0>>
  return
}

// CHECK-LABEL: @left_alone
// CHECK-NEXT: %[[P:.+]] = qnn.dense
// CHECK-NEXT: qnn.add %[[P]], %arg2
// CHECK-NEXT: qnn.dense %arg3, %arg3, %arg4
// CHECK-NEXT: return
func.func @left_alone(%x: !a, %w: !w, %b: !bias, %f: !f, %v: tensor<2xf32>) {
  %0 = qnn.dense %x, %w : (!a, !w) -> !acc
  %1 = qnn.add %0, %b : (!acc, !bias) -> !acc
  %2 = qnn.dense %f, %f, %v : (!f, !f, tensor<2xf32>) -> !f
  return
}
