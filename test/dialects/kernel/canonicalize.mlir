// RUN: qopt %s --canonicalize | FileCheck %s

!t = tensor<1x2x2xf32>
!m = memref<1x2x2xf32>

// An unused kernel is dead on tensors, but writes memory on buffers.
// CHECK-LABEL: @effects
// CHECK-NEXT: kernel.matmul {{.*}} : memref
// CHECK-NEXT: kernel.observe
// CHECK-NEXT: return
func.func @effects(%t: !t, %a: !m, %b: !m) {
  %unused = kernel.matmul %t, %t into %t : !t, !t, !t -> !t
  kernel.matmul %a, %a into %b : !m, !m, !m
  kernel.observe %t as 0 : !t
  return
}
