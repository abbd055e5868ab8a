// RUN: qopt %s --qopt-smooth-channels | FileCheck %s

!t = tensor<4x4xf32>
!w = tensor<1x4xf32>
!y = tensor<4x1xf32>

// The large channel comes down from 64 to twice the median, and its weight rises to match.
// CHECK-LABEL: @outlier
// CHECK-DAG:     %[[FACTORS:.+]] = qnn.constant dense<[3.125000e-02, 1.000000e+00, 1.000000e+00, 1.000000e+00]>
// CHECK-DAG:     %[[W:.+]] = qnn.constant dense<{{\[\[}}5.000000e-01, 1.000000e+00, -1.000000e+00, 1.000000e+00]]>
// CHECK-DAG:     %[[X:.+]] = qnn.mul %arg0, %[[FACTORS]] {{.*}}qnn.range = array<f32: -1.000000e+00, 2.000000e+00>
// CHECK:         qnn.dense %[[X]], %[[W]]
func.func @outlier(%x: !t {qnn.range = array<f32: -1.0, 64.0>,
    qnn.channels = [array<f32: 64.0, 1.0, 1.0, 1.0>, array<f32: 20.0, 0.3, 0.3, 0.3>]}) -> !y {
  %w = qnn.constant dense<[[0.015625, 1.0, -1.0, 1.0]]> : !w
  %y = qnn.dense %x, %w : (!t, !w) -> !y
  return %y : !y
}

// CHECK-LABEL: @even_channels
// CHECK-NOT:     qnn.mul
// CHECK:         qnn.dense %arg0
func.func @even_channels(%x: !t {qnn.range = array<f32: -1.0, 2.0>,
    qnn.channels = [array<f32: 2.0, 1.0, 1.0, 1.0>, array<f32: 0.6, 0.3, 0.3, 0.3>]}) -> !y {
  %w = qnn.constant dense<[[0.015625, 1.0, -1.0, 1.0]]> : !w
  %y = qnn.dense %x, %w : (!t, !w) -> !y
  return %y : !y
}

// No weights can take the factor.
// CHECK-LABEL: @computed_weights
// CHECK-NEXT:    qnn.dense %arg0, %arg1
func.func @computed_weights(%x: !t {qnn.range = array<f32: -1.0, 64.0>,
    qnn.channels = [array<f32: 64.0, 1.0, 1.0, 1.0>, array<f32: 20.0, 0.3, 0.3, 0.3>]}, %w: !w) -> !y {
  %y = qnn.dense %x, %w : (!t, !w) -> !y
  return %y : !y
}
