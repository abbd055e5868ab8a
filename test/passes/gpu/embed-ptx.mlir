// RUN: qopt %s --qopt-embed-ptx --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=gpu. --implicit-check-not=memref.

!m = memref<4xf32>

// The buffers are numbered: input 0, output 1, arena 2, constant 3.
// CHECK: func.func @f(%[[X:[^:]+]]: memref<4xf32>, %[[Y:[^:]+]]: memref<4xf32>)
// CHECK-NEXT: kernel.graph ins(%[[X]] : memref<4xf32>) outs(%[[Y]] : memref<4xf32>)
// CHECK-SAME: arena_bytes = 128 : i64, capability = 86
// CHECK-SAME: constants = [dense<1.000000e+00> : tensor<4xf32>]
// CHECK-SAME: flags = array<i64: 2, 64>, kernels = ["step", "step"]
// CHECK-SAME: launches = [array<i64: 1, 32, 16, 0, 0, 2, 0>, array<i64: 32, 1, 16, 3, 0, 1, 0>]
// CHECK-SAME: messages = ["out of range"]
// CHECK-SAME: .target sm_86{{.*}}.entry step(
// CHECK-NEXT: return
module attributes {gpu.container_module} {
  memref.global "private" constant @ones : !m = dense<1.0>
  gpu.module @kernels [#nvvm.target<chip = "sm_86">] {
    llvm.func @step(%from: !llvm.ptr {llvm.readonly}, %to: !llvm.ptr)
        attributes {gpu.kernel, nvvm.kernel} {
      llvm.return
    }
  }
  func.func @f(%x: !m, %y: !m, %arena: memref<128xi8>) {
    %0 = arith.constant 0 : index
    %1 = arith.constant 1 : index
    %32 = arith.constant 32 : index
    %64 = arith.constant 64 : index
    %bytes = arith.constant 16 : i32
    %ones = memref.get_global @ones : !m
    %scratch = memref.view %arena[%0][] : memref<128xi8> to !m
    %flag = memref.view %arena[%64][] : memref<128xi8> to memref<i1>
    gpu.launch_func @kernels::@step blocks in (%1, %1, %1) threads in (%32, %1, %1)
        dynamic_shared_memory_size %bytes args(%x : !m, %scratch : !m)
    gpu.launch_func @kernels::@step blocks in (%32, %1, %1) threads in (%1, %1, %1)
        dynamic_shared_memory_size %bytes args(%ones : !m, %y : !m)
    %holds = memref.load %flag[] : memref<i1>
    cf.assert %holds, "out of range"
    return
  }
}

// -----

// expected-error @+1 {{expected one gpu.module with a target; run qopt-to-nvvm}}
module {
  gpu.module @kernels {}
}

// -----

gpu.module @kernels [#nvvm.target<chip = "sm_80">] {}

// expected-error @+1 {{'func.func' op has no arena; run qopt-plan-memory}}
func.func @unplanned() {
  return
}

// -----

gpu.module @kernels [#nvvm.target<chip = "sm_80">] {}

func.func @work_on_the_host(%x: memref<4xf32>, %y: memref<4xf32>, %arena: memref<0xi8>) {
  // expected-error @+1 {{'memref.copy' op cannot be part of a kernel.graph}}
  memref.copy %x, %y : memref<4xf32> to memref<4xf32>
  return
}
