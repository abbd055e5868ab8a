// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!t = tensor<?x4xf32>
!b = tensor<?x4xi1>

// CHECK-LABEL: @logic
func.func @logic(%x: !t, %b: !b, %s: tensor<f32>) {
  // CHECK-NEXT: qnn.equal %arg0, %arg2 :
  %0 = qnn.equal %x, %s : (!t, tensor<f32>) -> !b
  // CHECK-NEXT: qnn.less %arg0, %arg2 :
  %1 = qnn.less %x, %s : (!t, tensor<f32>) -> !b
  // CHECK-NEXT: qnn.less_equal %arg0, %arg2 :
  %2 = qnn.less_equal %x, %s : (!t, tensor<f32>) -> !b
  // CHECK-NEXT: qnn.and %arg1, %arg1 :
  %3 = qnn.and %b, %b : (!b, !b) -> !b
  // CHECK-NEXT: qnn.or %arg1, %arg1 :
  %4 = qnn.or %b, %b : (!b, !b) -> !b
  // CHECK-NEXT: qnn.not %arg1 :
  %5 = qnn.not %b : !b
  // CHECK-NEXT: qnn.where %arg1, %arg0, %arg2 :
  %6 = qnn.where %b, %x, %s : (!b, !t, tensor<f32>) -> !t
  return
}
