// DEFINE: %{match} = qopt %s --qopt-insert-requantize --qopt-lower-to-linalg --qopt-match-kernels
// RUN: %{match} --qopt-choose-cpu-kernels=layers=all --qopt-fuse-epilogues --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic
// RUN: %{match} --qopt-fuse-epilogues=gpu --canonicalize | FileCheck %s --implicit-check-not=linalg.generic
// RUN: %{match} --qopt-fuse-epilogues --canonicalize | FileCheck %s --check-prefix=ONEDNN
// RUN: %{match}=keep-epilogues --canonicalize | FileCheck %s --check-prefix=KEPT

!x = tensor<4x2x!quant.uniform<u8:f32, 0.5:3>>
!w = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
!sum = tensor<4x2x!quant.uniform<i32:f32, 0.125>>
!f = tensor<4x2xf32>

// CHECK-LABEL: @silu
// CHECK: kernel.conv %arg0 with(%{{.+}}, %{{.+}} : tensor<1x2xf32>, tensor<1x2xf32>)
// CHECK-NEXT: ^bb0(%[[SUM:.+]]: i32, %[[SCALE:.+]]: f32, %[[BIAS:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[REAL:.+]] = arith.sitofp %[[SUM]]
// CHECK: %[[Y:.+]] = math.fma %[[REAL]], %[[SCALE]], %[[BIAS]]
// CHECK: math.exp
// CHECK: %[[SILU:.+]] = arith.mulf %[[Y]],
// CHECK: %[[BYTE:.+]] = kernel.quantize %[[SILU]]
// CHECK: kernel.yield %[[BYTE]] : i8
// ONEDNN-LABEL: @silu
// ONEDNN: %[[Y:.+]] = kernel.conv {{.*}} then swish {activation_scale = 2.0{{.*}} alpha = 1.0{{.*}} zero_point = 3
// ONEDNN-NEXT: return %[[Y]]
// KEPT-LABEL: @silu
// KEPT: kernel.conv {{.*}} -> tensor<4x2xi32>
// KEPT: kernel.dequantize
func.func @silu(%x: !x) -> !x {
  %w = qnn.constant dense<1> : tensor<2x2xi8> as !w
  %0 = qnn.dense %x, %w : (!x, !w) -> !sum
  %1 = qnn.dequantize %0 : !sum to !f
  %2 = qnn.sigmoid %1 : !f
  %3 = qnn.mul %1, %2 : (!f, !f) -> !f
  %4 = qnn.quantize %3 : !f to !x
  return %4 : !x
}

// oneDNN sums a residual in place, before the activation.
// CHECK-LABEL: @residual
// CHECK: kernel.conv {{.*}} epilogue
// ONEDNN-LABEL: @residual
// ONEDNN: %[[Y:.+]] = kernel.conv %arg0 into %arg1 then swish {{.*}} sum_scale = 5.0{{.*}} sum_zero_point = 3
// ONEDNN-NEXT: return %[[Y]]
func.func @residual(%x: !x, %skip: !x) -> !x {
  %w = qnn.constant dense<1> : tensor<2x2xi8> as !w
  %0 = qnn.dense %x, %w : (!x, !w) -> !sum
  %1 = qnn.dequantize %0 : !sum to !f
  %2 = qnn.dequantize %skip : !x to !f
  %3 = qnn.add %1, %2 : (!f, !f) -> !f
  %4 = qnn.sigmoid %3 : !f
  %5 = qnn.mul %3, %4 : (!f, !f) -> !f
  %6 = qnn.quantize %5 : !f to !x
  return %6 : !x
}

// The sigmoid's input is also returned, so it must be stored.
// CHECK-LABEL: @shared
// CHECK: %[[Y:.+]] = kernel.conv
// CHECK: linalg.generic {{.*}} ins(%[[Y]]
// CHECK: math.exp
func.func @shared(%x: !f) -> (!f, !f) {
  %w = qnn.constant dense<1.0> : tensor<2x2xf32>
  %0 = qnn.dense %x, %w : (!f, tensor<2x2xf32>) -> !f
  %1 = qnn.sigmoid %0 : !f
  return %0, %1 : !f, !f
}

// The last layer overwrites the result of the first, which nothing reads later.
// CHECK-LABEL: @two_layers
// CHECK: %[[FIRST:.+]] = kernel.conv
// CHECK: math.tanh
// CHECK: kernel.conv %arg0 with(%arg1 : tensor<4x1xf32>) into %[[FIRST]]
// CHECK-NEXT: ^bb0(%[[SUM:.+]]: f32, %[[ROW:.+]]: f32, %[[OLD:.+]]: f32):
// CHECK-NEXT: %[[PRODUCT:.+]] = arith.mulf %[[SUM]], %[[OLD]]
// CHECK-NEXT: arith.subf %[[PRODUCT]], %[[ROW]]
// oneDNN has no post-op for these.
// ONEDNN-LABEL: @two_layers
// ONEDNN-NOT: then
// ONEDNN-COUNT-3: linalg.generic
func.func @two_layers(%x: !f, %rows: tensor<4x1xf32>, %y: !f) -> (!f, !f) {
  %v = qnn.constant dense<1.0> : tensor<2x2xf32>
  %w = qnn.constant dense<2.0> : tensor<2x2xf32>
  %0 = qnn.dense %y, %v : (!f, tensor<2x2xf32>) -> !f
  %1 = qnn.tanh %0 : !f
  %2 = qnn.dense %1, %v : (!f, tensor<2x2xf32>) -> !f
  %3 = qnn.dense %x, %w : (!f, tensor<2x2xf32>) -> !f
  %4 = qnn.mul %3, %1 : (!f, !f) -> !f
  %5 = qnn.sub %4, %rows : (!f, tensor<4x1xf32>) -> !f
  return %2, %5 : !f, !f
}

!m = tensor<1x2x2x!quant.uniform<i8:f32, 1.0>>
!product = tensor<1x2x2x!quant.uniform<i32:f32, 1.0>>

// CHECK-LABEL: @product
// CHECK: linalg.generic
// CHECK: kernel.matmul {{.*}} -> tensor<1x2x2xi8> epilogue
// CHECK: kernel.requantize
func.func @product(%a: !m) -> !m {
  %0 = qnn.matmul %a, %a : (!m, !m) -> !product
  %1 = qnn.requantize %0 : !product to !m
  return %1 : !m
}
