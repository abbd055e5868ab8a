// RUN: qopt %s --qopt-differentiate | FileCheck %s
// RUN: qopt %s --qopt-differentiate="of=y wrt=b" | FileCheck %s --check-prefix=CHOSEN
// RUN: not qopt %s --qopt-differentiate="wrt=c" 2>&1 | FileCheck %s --check-prefix=UNKNOWN

!t = tensor<2x3xf32>
!n = tensor<f32>

// What reaches a tensor twice is added, and a broadcast is summed.
// CHECK: func.func @main(%[[X:[^:]+]]: {{.*}}, %[[B:[^:]+]]: {{.*}}, %[[DY:[^:]+]]: {{.*}}"seed/y"}, %[[DZ:[^:]+]]: {{.*}}"seed/1"})
// CHECK-SAME: "gradient/0"{{.*}}"gradient/b"
// CHECK: %[[FROM_Z:.+]] = qnn.neg %[[DZ]]
// CHECK: %[[FROM_Y:.+]] = qnn.mul %[[DY]], %[[B]]
// CHECK: %[[DX:.+]] = qnn.add %[[FROM_Z]], %[[FROM_Y]]
// CHECK: %[[TERMS:.+]] = qnn.mul %[[DY]], %[[X]]
// CHECK: %[[SUM:.+]] = qnn.reduce_sum %[[TERMS]]
// CHECK: %[[DB:.+]] = qnn.reshape %[[SUM]]
// CHECK: return %{{.+}}, %{{.+}}, %[[DX]], %[[DB]]

// CHOSEN: "seed/y"}) -> ({{[^/]*}}"gradient/b"})
// CHOSEN-NOT: qnn.add

// UNKNOWN: error: there is no f32 argument 'c'
func.func @main(%x: !t, %b: !n {qnn.name = "b"}) -> (!t {qnn.name = "y"}, !t) {
  %y = qnn.mul %x, %b : (!t, !n) -> !t
  %z = qnn.neg %x : !t
  return %y, %z : !t, !t
}
