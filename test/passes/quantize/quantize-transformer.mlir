// RUN: qopt %s --qopt-quantize | FileCheck %s --implicit-check-not=qnn.channels
// RUN: qopt %s --qopt-quantize=scheme=symmetric | FileCheck %s --check-prefix=SYMMETRIC

!t = tensor<4x4xf32>

// CHECK-LABEL: @attention
// CHECK: %[[EXP:.+]] = qnn.exp
// CHECK-DAG: %[[WEIGHTS:.+]] = qnn.quantize %[[EXP]]
// CHECK-DAG: %[[TOTAL:.+]] = qnn.reduce_sum %[[EXP]]
// CHECK: %[[SUM:.+]] = qnn.matmul %[[WEIGHTS]]
// CHECK: %[[REAL:.+]] = qnn.dequantize %[[SUM]]
// CHECK: qnn.div %[[REAL]], %[[TOTAL]]
// SYMMETRIC-LABEL: @attention
// SYMMETRIC: %[[SOFTMAX:.+]] = qnn.softmax
// SYMMETRIC: qnn.quantize %[[SOFTMAX]]
func.func @attention(%scores: !t, %v: !t {qnn.range = array<f32: -1.0, 1.0>}) -> !t {
  %0 = qnn.softmax %scores axis 1 {qnn.range = array<f32: 0.0, 1.0>} : !t
  %1 = qnn.matmul %0, %v : (!t, !t) -> !t
  return %1 : !t
}

// The division does not commute with a sum over another axis.
// CHECK-LABEL: @softmax_over_columns
// CHECK: qnn.softmax
func.func @softmax_over_columns(%scores: !t, %v: !t {qnn.range = array<f32: -1.0, 1.0>}) -> !t {
  %0 = qnn.softmax %scores axis 0 {qnn.range = array<f32: 0.0, 1.0>} : !t
  %1 = qnn.matmul %0, %v : (!t, !t) -> !t
  return %1 : !t
}

// The large channel comes down to twice the median.
// CHECK-LABEL: @outlier_channel
// CHECK: %[[FACTORS:.+]] = qnn.constant dense<[3.125000e-02, 1.000000e+00, 1.000000e+00, 1.000000e+00]>
// CHECK: %[[EVEN:.+]] = qnn.mul %arg0, %[[FACTORS]] {{.*}}qnn.range = array<f32: -1.000000e+00, 2.000000e+00>
// CHECK: qnn.quantize %[[EVEN]]
func.func @outlier_channel(%x: !t {qnn.range = array<f32: -1.0, 64.0>,
    qnn.channels = [array<f32: 64.0, 1.0, 1.0, 1.0>, array<f32: 20.0, 0.3, 0.3, 0.3>]})
    -> tensor<4x1xf32> {
  %w = qnn.constant dense<[[0.01, 1.0, -1.0, 1.0]]> : tensor<1x4xf32>
  %0 = qnn.dense %x, %w : (!t, tensor<1x4xf32>) -> tensor<4x1xf32>
  return %0 : tensor<4x1xf32>
}

// CHECK-LABEL: @even_channels
// CHECK-NEXT: qnn.quantize %arg0
func.func @even_channels(%x: !t {qnn.range = array<f32: -1.0, 2.0>,
    qnn.channels = [array<f32: 2.0, 1.0, 1.0, 1.0>, array<f32: 0.6, 0.3, 0.3, 0.3>]}) -> !t {
  %w = qnn.constant dense<1.0> : !t
  %0 = qnn.dense %x, %w : (!t, !t) -> !t
  return %0 : !t
}

// Only the table that leads to a layer is rounded.
// CHECK-LABEL: @embeddings
// CHECK-DAG: %[[BYTES:.+]] = qnn.constant {{.*}}tensor<16x16xi8>
// CHECK-DAG: %[[SCALES:.+]] = qnn.constant dense<2.0{{.*}}tensor<16x1xf32>
// CHECK-DAG: %[[FLOATS:.+]] = qnn.constant dense<3.0{{.*}}tensor<16x16xf32>
// CHECK-DAG: qnn.gather %[[BYTES]], %arg0
// CHECK-DAG: qnn.gather %[[SCALES]], %arg0
// CHECK-DAG: qnn.gather %[[FLOATS]], %arg0
func.func @embeddings(%ids: tensor<4xi64>) -> (!t, tensor<4x16xf32>) {
  %words = qnn.constant dense<254.0> : tensor<16x16xf32>
  %anchors = qnn.constant dense<3.0> : tensor<16x16xf32>
  %w = qnn.constant dense<1.0> : tensor<4x16xf32>
  %0 = qnn.gather %words, %ids axis 0 : (tensor<16x16xf32>, tensor<4xi64>) -> tensor<4x16xf32>
  %1 = qnn.dense %0, %w : (tensor<4x16xf32>, tensor<4x16xf32>) -> !t
  %2 = qnn.gather %anchors, %ids axis 0 : (tensor<16x16xf32>, tensor<4xi64>) -> tensor<4x16xf32>
  return %1, %2 : !t, tensor<4x16xf32>
}
