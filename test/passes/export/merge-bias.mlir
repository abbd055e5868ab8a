// RUN: qopt %s --qopt-merge-bias | FileCheck %s

!t = tensor<1x2xf32>

// CHECK-LABEL: @merges
// CHECK: %[[BIAS:.+]] = qnn.constant dense<[1.0{{.*}}tensor<2xf32>
// CHECK: %[[Y:.+]] = qnn.dense %arg0, %arg1, %[[BIAS]] {qnn.name = "y"}
// CHECK-NEXT: return %[[Y]]
func.func @merges(%x: !t, %w: tensor<2x2xf32>) -> !t {
  %0 = qnn.dense %x, %w : (!t, tensor<2x2xf32>) -> !t
  %b = qnn.constant dense<[[1.0, 2.0]]> : !t
  %1 = qnn.add %b, %0 {qnn.name = "y"} : (!t, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @second_user
// CHECK: qnn.add
func.func @second_user(%x: !t, %w: tensor<2x2xf32>) -> (!t, !t) {
  %0 = qnn.dense %x, %w : (!t, tensor<2x2xf32>) -> !t
  %b = qnn.constant dense<[[1.0, 2.0]]> : !t
  %1 = qnn.add %0, %b : (!t, !t) -> !t
  return %0, %1 : !t, !t
}
