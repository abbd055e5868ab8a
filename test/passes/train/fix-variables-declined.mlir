// RUN: qopt %s --qopt-fix-variables | FileCheck %s

!t = tensor<2xf32>

// The rounding stays for qopt-freeze-fake-quant, and an argument stays an argument.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[SCALE:.+]] = qnn.constant dense<3.0
// CHECK-NEXT: %[[Y:.+]] = qnn.fake_quant %arg0, %[[SCALE]], %arg1
// CHECK-NEXT: return %[[Y]]
func.func @main(%x: !t, %zero: !t {qnn.name = "zero"}) -> !t {
  %scale = qnn.variable "scale" dense<3.0> : !t
  %y = qnn.fake_quant %x, %scale, %zero bits 4 signed ste : (!t, !t, !t) -> !t
  return %y : !t
}
