// RUN: qopt %s --qopt-fuse-attention | FileCheck %s
// RUN: qopt %s --qopt-fuse-attention=min-keys=6 | FileCheck %s --check-prefix=SHORT
// RUN: qopt %s --qopt-fuse-attention --qopt-lower-to-linalg --qopt-fuse-epilogues \
// RUN:   | FileCheck %s --check-prefix=KERNEL

!rows = tensor<5x2x4xf32>
!heads = tensor<2x5x4xf32>
!columns = tensor<2x4x5xf32>
!scores = tensor<2x5x5xf32>

// SHORT-NOT: qnn.attention
// CHECK-LABEL: @masked
// CHECK-DAG: %[[HEADS:.+]] = qnn.transpose %arg0 [1, 0, 2]
// CHECK-DAG: %[[KEEP:.+]] = qnn.not
// CHECK: qnn.attention %[[HEADS]], %{{.+}}, %[[HEADS]] masks(%arg1, %[[KEEP]]) scale 5.0{{.*}} fill -1.0
// KERNEL-LABEL: @masked
// KERNEL: %[[Y:.+]] = kernel.attention %arg0, %arg0, %arg0 masks
// KERNEL-SAME: axes = [array<i64: 1, 0, 2>, array<i64: 1, 0, 2>, array<i64: 1, 0, 2>, array<i64: 1, 0, 2>]
// KERNEL: kernel.yield
// KERNEL-NEXT: }
// KERNEL-NEXT: return %[[Y]]
func.func @masked(%x: !rows, %bias: !scores, %hide: tensor<5xi1>) -> !rows {
  %two = qnn.constant dense<2.0> : tensor<f32>
  %low = qnn.constant dense<-1.0e4> : tensor<f32>
  %h = qnn.transpose %x [1, 0, 2] : !rows -> !heads
  %k = qnn.transpose %x [1, 2, 0] : !rows -> !columns
  %0 = qnn.matmul %h, %k : (!heads, !columns) -> !scores
  %1 = qnn.div %0, %two : (!scores, tensor<f32>) -> !scores
  %2 = qnn.add %bias, %1 : (!scores, !scores) -> !scores
  %3 = qnn.where %hide, %low, %2 : (tensor<5xi1>, tensor<f32>, !scores) -> !scores
  %4 = qnn.softmax %3 axis 2 : !scores
  %5 = qnn.matmul %4, %h : (!scores, !heads) -> !heads
  %6 = qnn.transpose %5 [1, 0, 2] : !heads -> !rows
  return %6 : !rows
}

// CHECK-LABEL: @along_queries
// CHECK-NOT: qnn.attention
func.func @along_queries(%h: !heads, %k: !columns) -> !heads {
  %0 = qnn.matmul %h, %k : (!heads, !columns) -> !scores
  %1 = qnn.softmax %0 axis 1 : !scores
  %2 = qnn.matmul %1, %h : (!scores, !heads) -> !heads
  return %2 : !heads
}

// The op scales the product alone.
// CHECK-LABEL: @scaled_bias
// CHECK-NOT: qnn.attention
func.func @scaled_bias(%h: !heads, %k: !columns, %bias: !scores) -> !heads {
  %two = qnn.constant dense<2.0> : tensor<f32>
  %0 = qnn.matmul %h, %k : (!heads, !columns) -> !scores
  %1 = qnn.add %0, %bias : (!scores, !scores) -> !scores
  %2 = qnn.mul %1, %two : (!scores, tensor<f32>) -> !scores
  %3 = qnn.softmax %2 axis 2 : !scores
  %4 = qnn.matmul %3, %h : (!scores, !heads) -> !heads
  return %4 : !heads
}
