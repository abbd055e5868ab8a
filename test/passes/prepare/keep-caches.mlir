// RUN: qopt %s --qopt-keep-caches | FileCheck %s

!entries = tensor<2x?x8xf32>

// CHECK: @step(%[[NEW:.+]]: tensor<2x1x8xf32>, %[[PAST:.+]]: tensor<?x2x8xf32> {qnn.name = "state:past"})
// CHECK-SAME: -> (tensor<2x?x8xf32>, tensor<?x2x8xf32> {qnn.name = "state:past"})
// CHECK: %[[PRESENT:.+]] = qnn.concat %[[PAST]], %{{.+}} axis 0
// CHECK: %[[READ:.+]] = qnn.transpose %[[PRESENT]] [1, 0, 2]
// CHECK: %[[Y:.+]] = qnn.neg %[[READ]]
// CHECK: return %[[Y]], %[[PRESENT]]
func.func @step(%past: !entries {qnn.name = "past"}, %new: tensor<2x1x8xf32>) -> (!entries, !entries) {
  %present = qnn.concat %past, %new axis 1 : (!entries, tensor<2x1x8xf32>) -> !entries
  %y = qnn.neg %present : !entries
  return %present, %y : !entries, !entries
}
