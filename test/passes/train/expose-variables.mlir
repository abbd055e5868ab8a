// RUN: qopt %s --qopt-expose-variables | FileCheck %s
// RUN: qopt %s --qopt-expose-variables=delay=3 | FileCheck %s --check-prefix=DELAY
// RUN: sed 's/func @main/func private @main/' %s | not qopt --qopt-expose-variables 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PRIVATE

!t = tensor<2xf32>

// CHECK: (%[[X:[^:]+]]: {{[^,]*}}, %[[W:[^:]+]]: {{.*}}"w"}, %[[T:[^:]+]]: {{.*}}"t"})
// CHECK-SAME: "next/t"
// CHECK-NEXT: %[[NEXT:.+]] = qnn.max %[[T]], %[[X]]
// CHECK-NEXT: %[[Y:.+]] = qnn.fake_quant %[[W]], %[[NEXT]], %[[X]]
// CHECK-NEXT: return %[[Y]], %[[NEXT]]

// DELAY: %[[STEPS:[^: ]+]]: tensor<f32> {qnn.name = "steps"}, %[[W:[^:]+]]: {{.*}}"w"}, %[[T:[^:]+]]:
// DELAY: %[[WAITS:.+]] = qnn.less %[[STEPS]]
// DELAY: %[[NEXT:.+]] = qnn.where %[[WAITS]], %[[T]]
// DELAY: %[[Y:.+]] = qnn.fake_quant %[[W]], %[[NEXT]]
// DELAY: qnn.where %[[WAITS]], %[[W]], %[[Y]]

// PRIVATE: error: a private function must be inlined first
func.func @main(%x: !t) -> !t {
  %w = qnn.variable "w" dense<1.0> : !t unit dense<0.5> : !t
  %t = qnn.variable "t" dense<3.0> : !t tracks %x : !t
  %y = qnn.fake_quant %w, %t, %x bits 4 signed ste : (!t, !t, !t) -> !t
  return %y : !t
}
