// RUN: qopt %s --qopt-name-tensors | FileCheck %s
// RUN: qopt %s --qopt-name-tensors --qopt-name-tensors | FileCheck %s

!t = tensor<2xf32>

// A name that is given later is not taken by an earlier, unnamed tensor.
// CHECK-LABEL: @names
// CHECK-SAME: {qnn.name = "input"}, %{{.+}} {qnn.name = "x"})
// CHECK-NEXT: qnn.relu %{{.+}} {qnn.name = "relu_1"}
// CHECK-NEXT: qnn.exp %{{.+}} {qnn.name = "relu"}
// CHECK-NEXT: qnn.tanh %{{.+}} {qnn.name = "x_1"}
func.func @names(%a: !t, %b: !t {qnn.name = "x"}) -> !t {
  %0 = qnn.relu %a : !t
  %1 = qnn.exp %0 {qnn.name = "relu"} : !t
  %2 = qnn.tanh %1 {qnn.name = "x"} : !t
  return %2 : !t
}

// CHECK-LABEL: @constants_need_no_range
// CHECK-NOT: qnn.name
// CHECK: return
func.func @constants_need_no_range() -> !t {
  %c = qnn.constant dense<1.0> : !t
  %y = qnn.exp %c : !t
  return %y : !t
}
