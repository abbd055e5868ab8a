// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!t = tensor<?x4xf32>

// CHECK-LABEL: @unary
func.func @unary(%x: !t) {
  // CHECK-NEXT: qnn.abs %arg0 :
  %0 = qnn.abs %x : !t
  // CHECK-NEXT: qnn.ceil %arg0 :
  %1 = qnn.ceil %x : !t
  // CHECK-NEXT: qnn.cos %arg0 :
  %2 = qnn.cos %x : !t
  // CHECK-NEXT: qnn.erf %arg0 :
  %3 = qnn.erf %x : !t
  // CHECK-NEXT: qnn.floor %arg0 :
  %4 = qnn.floor %x : !t
  // CHECK-NEXT: qnn.hard_swish %arg0 :
  %5 = qnn.hard_swish %x : !t
  // CHECK-NEXT: qnn.log %arg0 :
  %6 = qnn.log %x : !t
  // CHECK-NEXT: qnn.mish %arg0 :
  %7 = qnn.mish %x : !t
  // CHECK-NEXT: qnn.neg %arg0 :
  %8 = qnn.neg %x : !t
  // CHECK-NEXT: qnn.round %arg0 :
  %9 = qnn.round %x : !t
  // CHECK-NEXT: qnn.sin %arg0 :
  %10 = qnn.sin %x : !t
  // CHECK-NEXT: qnn.sign %arg0 :
  %sign = qnn.sign %x : !t
  // CHECK-NEXT: qnn.softplus %arg0 :
  %11 = qnn.softplus %x : !t
  return
}

// CHECK-LABEL: @parameters
func.func @parameters(%x: !t, %n: tensor<i64>) {
  // CHECK-NEXT: qnn.elu %arg0 :
  %0 = qnn.elu %x : !t
  // CHECK-NEXT: qnn.gelu %arg0 {approximate}
  %1 = qnn.gelu %x {approximate} : !t
  // CHECK-NEXT: qnn.prelu %arg0, %arg0 :
  %2 = qnn.prelu %x, %x : (!t, !t) -> !t
  // CHECK-NEXT: qnn.pow %arg0, %arg1 :
  %3 = qnn.pow %x, %n : (!t, tensor<i64>) -> !t
  // CHECK-NEXT: qnn.hard_sigmoid %arg0 {alpha = 5.000000e-01 : f32, beta = 2.500000e-01 : f32}
  %4 = qnn.hard_sigmoid %x {alpha = 5.000000e-01 : f32, beta = 2.500000e-01 : f32} : !t
  // CHECK-NEXT: qnn.leaky_relu %arg0 {alpha = 5.000000e-01 : f32}
  %5 = qnn.leaky_relu %x {alpha = 5.000000e-01 : f32} : !t
  return
}
