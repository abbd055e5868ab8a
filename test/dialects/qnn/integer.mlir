// RUN: qopt %s --split-input-file --verify-diagnostics | qopt --split-input-file | FileCheck %s

!q = tensor<4x!quant.uniform<i8<-1:1>:f32, 1.0>>
!table = tensor<3x!quant.uniform<i8<-1:1>:f32, 1.0>>
!normal = tensor<4x!quant.uniform<i32:f32, 0.000244140625>>

// CHECK-LABEL: func.func @round_trip
func.func @round_trip(%x: !q, %table: !table) -> !normal {
  // CHECK: qnn.rescale %arg0 pre_shifts [1] times [3] shifts [2] ties_away
  %0 = qnn.rescale %x pre_shifts [1] times [3] shifts [2] ties_away : !q to !q
  // CHECK: qnn.lookup %0, %arg1
  %1 = qnn.lookup %0, %table : (!q, !table) -> !q
  // CHECK: qnn.standardize %1 axes [0] epsilon 2.500000e-01
  %2 = qnn.standardize %1 axes [0] epsilon 0.25 : !q -> !normal
  return %2 : !normal
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @shift(%x: !q) {
  // expected-error @+1 {{needs one of shifts, or one per scale, from 0 to 31}}
  %y = qnn.rescale %x pre_shifts [0] times [1] shifts [32] : !q to !q
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @lists(%x: !q) {
  // expected-error @+1 {{needs one of multipliers}}
  %y = qnn.rescale %x times [1, 2] shifts [0] : !q to !q
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @table(%x: !q) {
  // expected-error @+1 {{needs a table of 256 entries}}
  %y = qnn.lookup %x, %x : (!q, !q) -> !q
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @standardize(%x: !q) {
  // expected-error @+1 {{a result of 32 on a scale of 2^-12}}
  %y = qnn.standardize %x axes [0] epsilon 0.0 : !q -> !q
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @product(%x: !q) {
  // expected-error @+1 {{needs a result of 32 bits on the scale 1}}
  %y = qnn.mul %x, %x : (!q, !q) -> !q
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @sum(%x: !q) {
  // expected-error @+1 {{needs 32 bits with no zero point}}
  %y = qnn.reduce_sum %x axes [] : !q -> !q
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @recipe(%x: !q) {
  // expected-error @+1 {{a recipe has no key 'bits'}}
  %y = qnn.relu %x {qnn.recipe = {bits = 4}} : !q
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @scope(%x: !q) {
  // expected-error @+1 {{'ties' is for a whole function}}
  %y = qnn.relu %x {qnn.recipe = {ties = "away"}} : !q
  return
}
