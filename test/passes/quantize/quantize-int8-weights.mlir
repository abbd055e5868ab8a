// RUN: qopt %s --qopt-quantize 2>/dev/null | FileCheck %s
// RUN: qopt %s --qopt-quantize --qopt-fuse-qdq 2>&1 | FileCheck %s --check-prefix=FUSED --implicit-check-not=warning

!t = tensor<1x2xf32>
!r = tensor<1x1xf32>
!b = tensor<1xf32>

#span = array<f32: 0.0, 255.0>
#levels = [array<f32: 255.0, 255.0>, array<f32: 1.0, 101.0>,
           array<f32: 0.0, 0.0>, array<f32: 255.0, 255.0>, array<f32: 0.0, 100.0>]
#weight_only = {fallback = true, int8_weights = true}

// The scale is 1, with no limit on the pair. The second weight gains 0.25, and
// its input is 100 on average.
// CHECK-LABEL: @corrected
// CHECK-SAME: (%[[X:[^:]+]]:
// CHECK-DAG: %[[B:.+]] = qnn.constant dense<-2.200000e+01>
// CHECK-DAG: %[[W:.+]] = qnn.constant dense<{{\[}}[127, 100]]>
// CHECK: %[[REAL:.+]] = qnn.dequantize %[[W]]
// CHECK: qnn.dense %[[X]], %[[REAL]], %[[B]]
func.func @corrected(%x: !t {qnn.range = #span, qnn.channels = #levels}) -> !r {
  %w = qnn.constant dense<[[127.0, 99.75]]> : !t
  %b = qnn.constant dense<3.0> : !b
  %y = qnn.dense %x, %w, %b {qnn.recipe = #weight_only} : (!t, !t, !b) -> !r
  return %y : !r
}

// CHECK-LABEL: @shared
// CHECK: %[[REAL:.+]] = qnn.dequantize
// CHECK-NEXT: qnn.dense %{{.+}}, %[[REAL]]
// CHECK-NEXT: qnn.dense %{{.+}}, %[[REAL]]
func.func @shared(%x: !t, %y: !t) -> (!r, !r) attributes {qnn.recipe = #weight_only} {
  %w = qnn.constant dense<[[1.0, 0.3]]> : !t
  %0 = qnn.dense %x, %w : (!t, !t) -> !r
  %1 = qnn.dense %y, %w : (!t, !t) -> !r
  return %0, %1 : !r, !r
}

// CHECK-LABEL: @exact
// CHECK-NOT: qnn.dequantize
// CHECK: return
func.func @exact(%x: !t) -> (!r, !r) {
  %w = qnn.constant dense<[[1.0, 0.3]]> : !t
  %infinite = qnn.constant dense<[[1.0, 0x7F800000]]> : !t
  %0 = qnn.dense %x, %w {qnn.recipe = {fallback = true}} : (!t, !t) -> !r
  %1 = qnn.dense %x, %infinite {qnn.recipe = #weight_only} : (!t, !t) -> !r
  return %0, %1 : !r, !r
}

// Both operands are dequantized, but the layer is to stay float.
// FUSED-LABEL: func.func @after_bytes
// FUSED: qnn.dense {{.*}} : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x1xf32>
func.func @after_bytes(%q: tensor<1x2x!quant.uniform<u8:f32, 1.0>>) -> !r {
  %x = qnn.dequantize %q : tensor<1x2x!quant.uniform<u8:f32, 1.0>> to !t
  %w = qnn.constant dense<[[1.0, 0.3]]> : !t
  %y = qnn.dense %x, %w {qnn.recipe = #weight_only} : (!t, !t) -> !r
  return %y : !r
}
