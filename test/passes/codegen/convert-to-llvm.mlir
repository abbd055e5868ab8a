// RUN: qopt %s --qopt-convert-to-llvm --split-input-file --verify-diagnostics | FileCheck %s

!m = memref<1x2x2xf32>

// CHECK: llvm.func internal @task(%{{[^:]+}}: !llvm.ptr, %{{[^:]+}}: i64, %{{[^:]+}}: i64)
func.func private @task(%x: !m, %begin: index, %end: index) {
  return
}

// Kernels are created when the model is loaded, and inference only runs them.
// CHECK: llvm.func @f(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %[[CONTEXT:.+]]: !llvm.ptr)
// CHECK-NOT: llvm.call
// CHECK: llvm.call @qopt_run_kernel(%[[CONTEXT]],
// CHECK-NOT: llvm.call
// CHECK: llvm.call @qopt_run_parallel(
// CHECK-NOT: llvm.call
// CHECK: llvm.call @qopt_observe(%[[CONTEXT]],
// CHECK-NEXT: llvm.return
// CHECK: llvm.mlir.global external constant @f_arena_bytes(192 : i64)
// CHECK: llvm.func @f_load(%[[LOADING:.+]]: !llvm.ptr)
// CHECK: llvm.call @qopt_create_matmul(%[[LOADING]],
func.func @f(%x: !m, %y: !m, %arena: memref<192xi8>) {
  kernel.matmul %x, %x into %y : !m, !m, !m
  kernel.launch @task(%y) over 2 : !m
  kernel.observe %y as 0 : !m
  return
}

// -----

// expected-error @+1 {{'func.func' op has no arena; run qopt-plan-memory}}
func.func @unplanned() {
  return
}

// -----

func.func private @f_load()

// expected-error @+1 {{'func.func' op needs the symbol 'f_load'}}
func.func @f(%arena: memref<0xi8>) {
  return
}
