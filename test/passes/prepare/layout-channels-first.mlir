// RUN: qopt %s --qopt-layout --qopt-layout=channels-first --canonicalize | FileCheck %s

!t = tensor<1x2x3x4xf32>

// The two directions cancel.
// CHECK: %[[POOL:.+]] = qnn.max_pool %arg0 {{.*}}channels_first
// CHECK-NEXT: %[[SOFTMAX:.+]] = qnn.softmax %[[POOL]] axis 1
// CHECK-NEXT: return %[[SOFTMAX]]
func.func @there_and_back(%x: !t) -> !t {
  %0 = qnn.max_pool %x window [1, 1] channels_first : !t -> !t
  %1 = qnn.softmax %0 axis 1 : !t
  return %1 : !t
}
