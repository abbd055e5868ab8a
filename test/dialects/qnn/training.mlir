// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!t = tensor<2x?xf32>
!c = tensor<2x1xf32>
!n = tensor<f32>

// CHECK-LABEL: @quantizers
func.func @quantizers(%x: !t, %s: !c, %z: !n) {
  // CHECK-NEXT: qnn.fake_quant %arg0, %arg1, %arg2 bits 2 narrow ste : {{.*}} -> tensor<2x?xf32>
  %0 = qnn.fake_quant %x, %s, %z bits 2 narrow ste : (!t, !c, !n) -> !t
  // CHECK-NEXT: qnn.fake_quant {{.*}} bits 8 signed tqt power_of_two :
  %1 = qnn.fake_quant %x, %s, %z bits 8 signed tqt power_of_two : (!t, !c, !n) -> !t
  // CHECK-NEXT: qnn.fake_quant_slope {{.*}} bits 4 unsigned clip :
  %2 = qnn.fake_quant_slope %x, %s, %z bits 4 unsigned clip : (!t, !c, !n) -> !t
  // CHECK-NEXT: qnn.fake_quant_slope {{.*}} bits 4 signed lsq of_scale :
  %3 = qnn.fake_quant_slope %x, %s, %z bits 4 signed lsq of_scale : (!t, !c, !n) -> !t
  return
}

// CHECK-LABEL: @variables
func.func @variables(%m: !n) {
  // CHECK-NEXT: qnn.variable "w" dense<1.0{{.*}}> : tensor<2x3xf32> unit dense<5.0{{.*}}> : tensor<2x1xf32>
  %0 = qnn.variable "w" dense<1.0> : tensor<2x3xf32> unit dense<0.5> : !c
  // CHECK-NEXT: qnn.variable "t" {{.*}} tracks %arg0 : tensor<f32> decay 5.0
  %1 = qnn.variable "t" dense<0.0> : !n tracks %m : !n decay 0.5
  return
}
