// RUN: qopt %s --qopt-integer-only --split-input-file --verify-diagnostics | FileCheck %s
// RUN: qopt %s --qopt-integer-only=if-configured --split-input-file \
// RUN:   | FileCheck %s --check-prefix=CONFIGURED

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<u8:f32, 0.5:100>>
!r = tensor<4x!quant.uniform<i8:f32, 0.75>>

// CHECK-LABEL: func.func @table_and_rescale
// CHECK-SAME:    integer_only = true
// CHECK-NEXT:    %[[TABLE:.+]] = qnn.constant {{.*}} : tensor<256xi8>
// CHECK-NEXT:    %[[GATE:.+]] = qnn.lookup %arg0, %[[TABLE]]
// CHECK-NEXT:    %[[COARSE:.+]] = qnn.rescale %arg0
// CHECK-NEXT:    return %[[GATE]], %[[COARSE]]
// CONFIGURED-LABEL: func.func @table_and_rescale
// CONFIGURED:         qnn.sigmoid
// CONFIGURED:         qnn.requantize
func.func @table_and_rescale(%x: !q) -> (!q, !r) {
  %0 = qnn.dequantize %x : !q to !f
  %1 = qnn.sigmoid %0 : !f
  %2 = qnn.quantize %1 : !f to !q
  %3 = qnn.requantize %x : !q to !r
  return %2, %3 : !q, !r
}

// -----

!q = tensor<4x!quant.uniform<u8:f32, 0.5:100>>
!r = tensor<4x!quant.uniform<i8:f32, 0.75>>

// CONFIGURED-LABEL: func.func @asked_by_its_recipe
// CONFIGURED-NEXT:    qnn.rescale %arg0
func.func @asked_by_its_recipe(%x: !q) -> !r attributes {qnn.recipe = {integer_only = true}} {
  %y = qnn.requantize %x : !q to !r
  return %y : !r
}

// -----

// expected-error @+1 {{tensor 'x' has no calibrated range}}
func.func @not_calibrated(%x: tensor<4xf32> {qnn.name = "x"}) -> tensor<4xf32> {
  %y = qnn.tanh %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
