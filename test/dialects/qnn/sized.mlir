// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!t = tensor<?x4xf32>
!open = tensor<?x?xf32>
!s = tensor<2xi64>
!n = tensor<i64>

// CHECK-LABEL: @sized
func.func @sized(%x: !t, %s: !s, %n: !n) {
  // CHECK-NEXT: qnn.broadcast %arg0, %arg1 :
  %0 = qnn.broadcast %x, %s : (!t, !s) -> !t
  // CHECK-NEXT: qnn.tile %arg0, %arg1 :
  %1 = qnn.tile %x, %s : (!t, !s) -> !open
  // CHECK-NEXT: qnn.dynamic_slice %arg0, %arg1, %arg1 axes [1, 0] steps [-1, 2] :
  %2 = qnn.dynamic_slice %x, %s, %s axes [1, 0] steps [-1, 2] : (!t, !s, !s) -> !open
  // CHECK-NEXT: qnn.extend %arg0, %arg1 axes [0] reflect fill 0.000000e+00 :
  %3 = qnn.extend %x, %s axes [0] reflect fill 0.000000e+00 : (!t, !s) -> !t
  // CHECK-NEXT: qnn.resize %arg0, %arg1 axes [0, 1] nearest asymmetric take floor keep_aspect not_larger :
  %4 = qnn.resize %x, %s axes [0, 1] nearest asymmetric take floor keep_aspect not_larger : (!t, !s) -> !open
  // CHECK-NEXT: qnn.resize %arg0, %arg1 axes [0, 1] cubic half_pixel {antialias}
  %5 = qnn.resize %x, %s axes [0, 1] cubic half_pixel {antialias} : (!t, !s) -> !open
  // CHECK-NEXT: qnn.range %arg2, %arg2, %arg2 :
  %6 = qnn.range %n, %n, %n : (!n, !n, !n) -> tensor<?xi64>
  return
}
