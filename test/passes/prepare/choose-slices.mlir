// RUN: qopt %s --qopt-choose-slices --verify-diagnostics | FileCheck %s

!x = tensor<1x2xf32>
!y = tensor<1x1xf32>

// CHECK-LABEL: func.func @uneven
// CHECK:         qnn.slice {{.*}} own_scale {{.*}}qnn.range = array<f32: 0.000000e+00, 1.000000e+02>
// CHECK:         qnn.slice {{.*}} own_scale {{.*}}qnn.range = array<f32: 0.000000e+00, 1.000000e+00>
// CHECK:         qnn.add
func.func @uneven(%x: !x {qnn.range = array<f32: 0.0, 100.0>,
                          qnn.channels = [array<f32: 100.0, 1.0>, array<f32: 50.0, 0.5>]}) -> !y
    attributes {qnn.recipe = {slice_step = "auto"}} {
  %w = qnn.constant dense<[[0.01, 1.0]]> : !x
  // expected-remark @+1 {{sliced with a step of 1}}
  %y = qnn.dense %x, %w : (!x, !x) -> !y
  return %y : !y
}

// The quiet channel hardly counts in the result.
// CHECK-LABEL: func.func @harmless
// CHECK-NOT:     qnn.slice
func.func @harmless(%x: !x {qnn.range = array<f32: 0.0, 100.0>,
                            qnn.channels = [array<f32: 100.0, 1.0>, array<f32: 50.0, 0.5>]}) -> !y
    attributes {qnn.recipe = {slice_step = "auto"}} {
  %w = qnn.constant dense<1.0> : !x
  %y = qnn.dense %x, %w : (!x, !x) -> !y
  return %y : !y
}

func.func @no_levels(%x: !x) -> !y attributes {qnn.recipe = {slice_step = "auto"}} {
  %w = qnn.constant dense<1.0> : !x
  // expected-warning @+1 {{calibration has no levels for its channels}}
  %y = qnn.dense %x, %w : (!x, !x) -> !y
  return %y : !y
}
