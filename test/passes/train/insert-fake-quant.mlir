// RUN: qopt %s --qopt-insert-fake-quant \
// RUN:   | FileCheck %s --implicit-check-not=qnn.fake_quant --implicit-check-not=qnn.batch_norm
// RUN: not qopt %s --qopt-insert-fake-quant=power-of-two 2>&1 | FileCheck %s --check-prefix=POWER
// RUN: not qopt %s --qopt-insert-fake-quant=decay=2 2>&1 | FileCheck %s --check-prefix=DECAY
// RUN: not qopt %s --qopt-insert-fake-quant --qopt-insert-fake-quant 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWICE
// RUN: sed 's/activation_bits = 4/activation_bits = 9/' %s | not qopt --qopt-insert-fake-quant 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WIDE

// POWER: error: power-of-two needs the method tqt
// DECAY: error: decay must be from 0 to 1
// TWICE: error: it has fake quantizers already
// WIDE: error: fake quantization takes up to 8 bits

!t = tensor<1x4x2xf32>
!w = tensor<2x1x2xf32>
!v = tensor<2xf32>
#both = array<f32: -4.0, 4.0>
#above = array<f32: 0.0, 4.0>

// A conv, its batch norm and its relu are rounded once. So are an add and its relu.
// CHECK: qnn.variable "x/step"
// CHECK: %[[X:.+]] = qnn.fake_quant %arg0, {{.*}} bits 4 unsigned lsq
// CHECK: %[[SHADOWS:.+]] = qnn.variable "norm/weights" dense<2.0
// CHECK: %[[W:.+]] = qnn.fake_quant %[[SHADOWS]], {{.*}} bits 4 signed lsq
// CHECK: %[[CONV:.+]] = qnn.conv %[[X]], %[[W]]
// CHECK: %[[REAL:.+]] = qnn.variable "norm/bias"
// CHECK: %[[B:.+]] = qnn.fake_quant %[[REAL]], {{.*}} bits 32 signed ste
// CHECK: %[[NORM:.+]] = qnn.add %[[CONV]], %[[B]]
// CHECK-NEXT: %[[RELU:.+]] = qnn.relu %[[NORM]]
// CHECK: %[[FIRST:.+]] = qnn.fake_quant %[[RELU]],
// CHECK: %[[SUM:.+]] = qnn.add %[[FIRST]], %[[X]]
// CHECK-NEXT: %[[RELU:.+]] = qnn.relu %[[SUM]]
// CHECK: %[[SECOND:.+]] = qnn.fake_quant %[[RELU]],
// CHECK: %[[W:.+]] = qnn.fake_quant
// CHECK: %[[Y:.+]] = qnn.conv %[[SECOND]], %[[W]]
// CHECK: return %[[Y]]
func.func @units(%x: !t {qnn.name = "x", qnn.range = #both}) -> !t
    attributes {qnn.recipe = {weight_bits = 4, activation_bits = 4}} {
  %w = qnn.constant dense<1.0> : !w
  %one = qnn.constant dense<1.0> : !v
  %two = qnn.constant dense<2.0> : !v
  %0 = qnn.conv %x, %w : (!t, !w) -> !t
  %1 = qnn.batch_norm %0, %two, %one, %one, %one axis 2 epsilon 0.0
      {qnn.name = "norm", qnn.range = #both} : (!t, !v, !v, !v, !v) -> !t
  %2 = qnn.relu %1 {qnn.range = #above} : !t
  %3 = qnn.add %2, %x {qnn.range = #both} : (!t, !t) -> !t
  %4 = qnn.relu %3 {qnn.range = #above} : !t
  %5 = qnn.conv %4, %w : (!t, !w) -> !t
  return %5 : !t
}
