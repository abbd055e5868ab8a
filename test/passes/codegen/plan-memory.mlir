// RUN: qopt %s --qopt-plan-memory --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not=memref.alloc

!m = memref<4xf32>

// Buffers are aligned to 64 bytes, and the third takes the place of the first.
// CHECK-LABEL: @reuses(
// CHECK-SAME: %[[ARENA:[^ ]+]]: memref<128xi8>)
// CHECK-NEXT: %[[A:.+]] = arith.constant 0 :
// CHECK-NEXT: memref.view %[[ARENA]][%[[A]]]
// CHECK-NEXT: %[[B:.+]] = arith.constant 64 :
// CHECK-NEXT: memref.view %[[ARENA]][%[[B]]]
// CHECK-NEXT: %[[C:.+]] = arith.constant 0 :
// CHECK-NEXT: memref.view %[[ARENA]][%[[C]]]
func.func @reuses(%x: !m) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  %c = memref.alloc() : !m
  memref.copy %x, %a : !m to !m
  memref.copy %a, %b : !m to !m
  memref.copy %b, %c : !m to !m
  return
}

// CHECK-LABEL: @a_view_keeps_its_buffer_alive(
// CHECK-SAME: memref<128xi8>)
func.func @a_view_keeps_its_buffer_alive(%x: !m, %y: memref<2x2xf32>) {
  %a = memref.alloc() : !m
  %b = memref.alloc() : !m
  %view = memref.expand_shape %a [[0, 1]] output_shape [2, 2] : !m into memref<2x2xf32>
  memref.copy %x, %a : !m to !m
  memref.copy %x, %b : !m to !m
  memref.copy %view, %y : memref<2x2xf32> to memref<2x2xf32>
  return
}

// CHECK: func.func @no_buffers(%{{.+}}: memref<0xi8>)
func.func @no_buffers() {
  return
}

// CHECK: func.func private @task()
func.func private @task() {
  return
}

// -----

func.func @dynamic(%n: index) {
  // expected-error @+1 {{'memref.alloc' op must be static and outside control flow}}
  %a = memref.alloc(%n) : memref<?xf32>
  return
}
