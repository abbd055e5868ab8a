// RUN: qopt %s --qopt-fix-variables | FileCheck %s

!t = tensor<2xf32>

// What only an observer read goes too.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[T:.+]] = qnn.constant dense<3.0
// CHECK-NEXT: return %[[T]]
func.func @main(%x: !t) -> !t {
  %m = qnn.abs %x : !t
  %t = qnn.variable "t" dense<3.0> : !t tracks %m : !t decay 0.5
  return %t : !t
}
