// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!t = tensor<?x4xf32>
!i = tensor<?x1xi32>

// CHECK-LABEL: @gathers
func.func @gathers(%x: !t, %i: !i) {
  // CHECK-NEXT: qnn.gather %arg0, %arg1 axis 0 :
  %0 = qnn.gather %x, %i axis 0 : (!t, !i) -> tensor<?x1x4xf32>
  // CHECK-NEXT: qnn.gather_elements %arg0, %arg1 axis 1 :
  %1 = qnn.gather_elements %x, %i axis 1 : (!t, !i) -> tensor<?x1xf32>
  // CHECK-NEXT: qnn.gather_nd %arg0, %arg1 batch_dims 1 :
  %2 = qnn.gather_nd %x, %i batch_dims 1 : (!t, !i) -> tensor<?xf32>
  return
}
