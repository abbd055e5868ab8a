// RUN: qopt %s --qopt-convert-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

!shared = memref<?xi8, #gpu.address_space<workgroup>>

gpu.module @kernels {
  // CHECK: llvm.mlir.global external @[[SHARED:.+]]() {addr_space = 3 : i32, alignment = 1024
  // CHECK: llvm.func @shares()
  // CHECK: llvm.mlir.addressof @[[SHARED]]
  // CHECK: nvvm.barrier
  gpu.func @shares() kernel {
    %all = gpu.dynamic_shared_memory : !shared
    gpu.barrier
    gpu.return
  }

  // CHECK: llvm.func @roots(%[[X:[^:]+]]: !llvm.ptr) {{.*}}nvvm.kernel
  // CHECK: nvvm.read.ptx.sreg.tid.x
  // CHECK: %[[VALUES:.+]] = llvm.load %{{.+}} {alignment = 16 : i64}
  // CHECK: %[[ROOTS:.+]] = llvm.intr.sqrt(%[[VALUES]])
  // CHECK: llvm.store %[[ROOTS]], %{{.+}} {alignment = 16 : i64}
  gpu.func @roots(%x: memref<128xf32>) kernel {
    %at = gpu.thread_id x
    %values = vector.load %x[%at] : memref<128xf32>, vector<4xf32>
    %roots = math.sqrt %values : vector<4xf32>
    vector.store %roots, %x[%at] : memref<128xf32>, vector<4xf32>
    gpu.return
  }
}

// CHECK: func.func @host(%[[X:.+]]: f32)
// CHECK-NEXT: math.sin %[[X]]
func.func @host(%x: f32) -> f32 {
  %y = math.sin %x : f32
  return %y : f32
}

// -----

gpu.module @kernels {
  gpu.func @needs_a_library(%x: f32) kernel {
    // expected-error @below {{a GPU kernel cannot call '__nv_sinf'}}
    %y = math.sin %x : f32
    gpu.return
  }
}
