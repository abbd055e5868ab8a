// RUN: qopt %s --qopt-fold-batch-norm --qopt-fuse-constant | FileCheck %s

!t = tensor<2x2xf32>
!v = tensor<2xf32>

// ((w x + 1) * [2, 4] - 1) / 2
// CHECK-LABEL: @arithmetic
// CHECK-DAG: %[[W:.+]] = qnn.constant dense<{{\[}}[1.000000e+00, 2.000000e+00], [6.000000e+00, 8.000000e+00]]>
// CHECK-DAG: %[[B:.+]] = qnn.constant dense<[5.000000e-01, 1.500000e+00]>
// CHECK: %[[Y:.+]] = qnn.dense %arg0, %[[W]], %[[B]] {qnn.name = "last"}
// CHECK-NEXT: return %[[Y]]
func.func @arithmetic(%x: !t) -> !t {
  %w = qnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
  %0 = qnn.dense %x, %w {qnn.name = "first", qnn.range = array<f32: 0.0, 1.0>} : (!t, !t) -> !t
  %one = qnn.constant dense<1.0> : tensor<f32>
  %two = qnn.constant dense<2.0> : tensor<1x2xf32>
  %k = qnn.constant dense<[2.0, 4.0]> : !v
  %1 = qnn.add %0, %one : (!t, tensor<f32>) -> !t
  %2 = qnn.mul %k, %1 : (!v, !t) -> !t
  %3 = qnn.sub %2, %one : (!t, tensor<f32>) -> !t
  %4 = qnn.div %3, %two {qnn.name = "last"} : (!t, tensor<1x2xf32>) -> !t
  return %4 : !t
}

// k = 4 / sqrt(4), and the shift is 4 - 4 k.
// CHECK-LABEL: @no_layer
// CHECK-DAG: %[[K:.+]] = qnn.constant dense<2.000000e+00> : tensor<2x1xf32>
// CHECK-DAG: %[[SHIFT:.+]] = qnn.constant dense<-4.000000e+00> : tensor<2x1xf32>
// CHECK-DAG: %[[SCALED:.+]] = qnn.mul %arg0, %[[K]]
// CHECK: qnn.add %[[SCALED]], %[[SHIFT]] {qnn.name = "y"}
func.func @no_layer(%x: !t) -> !t {
  %c = qnn.constant dense<4.0> : !v
  %y = qnn.batch_norm %x, %c, %c, %c, %c axis 0 epsilon 0.0 {qnn.name = "y"}
      : (!t, !v, !v, !v, !v) -> !t
  return %y : !t
}

// CHECK-LABEL: @left_alone
func.func @left_alone(%x: !t, %v: !v) -> (!t, !t, !t, !t, !t, !t) {
  %w = qnn.constant dense<3.0> : !t
  %k = qnn.constant dense<2.0> : !v
  %rows = qnn.constant dense<[[2.0], [4.0]]> : tensor<2x1xf32>

  // CHECK: %[[SHARED:.+]] = qnn.dense
  // CHECK-NEXT: qnn.mul %[[SHARED]]
  %shared = qnn.dense %x, %w : (!t, !t) -> !t
  %0 = qnn.mul %shared, %k : (!t, !v) -> !t

  // CHECK-NEXT: %[[DIVISOR:.+]] = qnn.dense
  // CHECK-NEXT: qnn.div %{{.+}}, %[[DIVISOR]]
  %divisor = qnn.dense %x, %w : (!t, !t) -> !t
  %1 = qnn.div %k, %divisor : (!v, !t) -> !t

  // CHECK-NEXT: %[[BY_ROW:.+]] = qnn.dense
  // CHECK-NEXT: qnn.mul %[[BY_ROW]]
  %by_row = qnn.dense %x, %w : (!t, !t) -> !t
  %2 = qnn.mul %by_row, %rows : (!t, tensor<2x1xf32>) -> !t

  // CHECK-NEXT: %[[VARIABLE:.+]] = qnn.dense %arg0, %arg0
  // CHECK-NEXT: qnn.mul %[[VARIABLE]]
  %variable = qnn.dense %x, %x : (!t, !t) -> !t
  %3 = qnn.mul %variable, %k : (!t, !v) -> !t

  // CHECK-NEXT: qnn.batch_norm
  %4 = qnn.batch_norm %x, %k, %k, %v, %k axis 1 epsilon 0.0 : (!t, !v, !v, !v, !v) -> !t
  return %shared, %0, %1, %2, %3, %4 : !t, !t, !t, !t, !t, !t
}
