// RUN: qopt %s --qopt-convert-to-integers --split-input-file --verify-diagnostics | FileCheck %s

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<u8:f32, 0.5:100>>

// The table holds the next layer's bytes, with no rounding in between.
// CHECK-LABEL: func.func @silu
// CHECK-SAME:    (%[[X:.+]]: tensor
// CHECK-NEXT:    %[[T:.+]] = qnn.constant {{.*}} : tensor<256xi8>
// CHECK-NEXT:    %[[Y:.+]] = qnn.lookup %[[X]], %[[T]]
// CHECK-NEXT:    return %[[Y]]
func.func @silu(%x: !q) -> !q {
  %0 = qnn.dequantize %x : !q to !f
  %1 = qnn.sigmoid %0 : !f
  %2 = qnn.mul %0, %1 : (!f, !f) -> !f
  %3 = qnn.quantize %2 : !f to !q
  return %3 : !q
}

// CHECK-LABEL: func.func @product
// CHECK-SAME:    (%[[A:[^:]+]]: {{.*}}, %[[B:.+]]: tensor
// CHECK-NEXT:    %[[P:.+]] = qnn.mul %[[A]], %[[B]] {{.*}} -> tensor<4x!quant.uniform<i32:f32, 2.500000e-01>>
// CHECK-NEXT:    qnn.dequantize %[[P]]
func.func @product(%a: !q, %b: !q) -> !f {
  %0 = qnn.dequantize %a : !q to !f
  %1 = qnn.dequantize %b : !q to !f
  %2 = qnn.mul %0, %1 : (!f, !f) -> !f
  return %2 : !f
}

// CHECK-LABEL: func.func @pool
// CHECK-NEXT:    %[[W:.+]] = qnn.requantize %arg0 {{.*}}i32:f32, 5.000000e-01>>
// CHECK-NEXT:    %[[S:.+]] = qnn.reduce_sum %[[W]] axes [1, 2]
// CHECK-NEXT:    %[[M:.+]] = qnn.reinterpret %[[S]] {{.*}}i32:f32, 1.250000e-01>>
// CHECK-NEXT:    qnn.requantize %[[M]]
func.func @pool(%x: tensor<1x2x2x1x!quant.uniform<u8:f32, 0.5>>)
    -> tensor<1x1x1x1x!quant.uniform<u8:f32, 0.25>> {
  %y = qnn.global_average_pool %x : tensor<1x2x2x1x!quant.uniform<u8:f32, 0.5>>
      -> tensor<1x1x1x1x!quant.uniform<u8:f32, 0.25>>
  return %y : tensor<1x1x1x1x!quant.uniform<u8:f32, 0.25>>
}

// CHECK-LABEL: func.func @left_alone
// CHECK:         qnn.cum_sum %{{.*}} : tensor<4xf32>
// CHECK:         qnn.sqrt %{{.*}} : tensor<1xf32>
func.func @left_alone(%x: !q, %y: tensor<?xf32>) -> (!f, tensor<1xf32>) {
  %0 = qnn.dequantize %x : !q to !f
  %1 = qnn.cum_sum %0 axis 0 {qnn.recipe = {restore = true}} : !f
  %2 = qnn.shape_of %y : tensor<?xf32> -> tensor<1xi64>
  %3 = qnn.cast %2 : tensor<1xi64> to tensor<1xf32>
  %4 = qnn.sqrt %3 : tensor<1xf32>
  return %1, %4 : !f, tensor<1xf32>
}

// -----

func.func @no_rule(%x: tensor<4xf32> {qnn.range = array<f32: 0.0, 1.0>}) -> tensor<4xf32> {
  // expected-error @+1 {{tensor 'y' comes from 'cum_sum', which has no integer rule}}
  %y = qnn.cum_sum %x axis 0 {qnn.name = "y"} : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{tensor 'x' has no calibrated range}}
func.func @no_range(%x: tensor<4xf32> {qnn.name = "x"}) -> tensor<4xf32> {
  %y = qnn.tanh %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
