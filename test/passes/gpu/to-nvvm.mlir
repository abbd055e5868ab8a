// RUN: qopt %s --qopt-int8 -o %t.int8.mlir
// RUN: qopt %t.int8.mlir --qopt-to-nvvm=arch=sm_90 -o %t.nvvm.mlir

// Stock mlir-opt can read the result only if all its ops are upstream ones.
// RUN: mlir-opt %t.nvvm.mlir | FileCheck %s --implicit-check-not=llvm.call --implicit-check-not=gpu.launch_func
// RUN: qopt %t.nvvm.mlir --qopt-embed-ptx -o %t.graph.mlir
// RUN: FileCheck %s --check-prefix=GRAPH < %t.graph.mlir
// RUN: qopt %t.graph.mlir --qopt-plan-memory --qopt-convert-to-llvm | FileCheck %s --check-prefix=HOST
// RUN: qopt %t.int8.mlir --qopt-to-nvvm | FileCheck %s --check-prefix=DEFAULT
// RUN: not qopt %t.int8.mlir --qopt-to-nvvm=arch=sm_75 2>&1 | FileCheck %s --check-prefix=TOO-OLD

// DEFINE: %{opt} = mlir-opt --load-dialect-plugin=%plugin --load-pass-plugin=%plugin
// RUN: %{opt} %t.int8.mlir --pass-pipeline='builtin.module(qopt-to-nvvm{arch=sm_90})' | diff - %t.nvvm.mlir
// RUN: %{opt} %t.nvvm.mlir --pass-pipeline='builtin.module(qopt-embed-ptx)' | diff - %t.graph.mlir

// CHECK: func.func @main(%arg0: memref<4x16xf32>{{.*}}, %arg1: memref<4x2xf32>{{.*}}, %arg2: memref<{{[0-9]+}}xi8>)
// CHECK: gpu.launch_func @kernels::@points_
// CHECK: gpu.launch_func @kernels::@[[LAYER:conv_32x32_[0-9]+]]
// CHECK: gpu.launch_func @kernels::@rows_
// CHECK: gpu.module @kernels [#nvvm.target<chip = "sm_90">]
// CHECK: llvm.func @[[LAYER]](
// CHECK: nvvm.cp.async.shared.global
// CHECK: nvvm.ldmatrix
// CHECK: nvvm.mma.sync

// GRAPH: kernel.graph ins(%arg0 : memref<4x16xf32>) outs(%arg1 : memref<4x2xf32>)
// GRAPH-SAME: .target sm_90{{.*}}mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32

// HOST: llvm.func @main(
// HOST: llvm.call @qopt_run_kernel
// HOST: llvm.func @main_load(
// HOST-COUNT-3: llvm.call @qopt_add_launch
// HOST: llvm.call @qopt_create_graph

// DEFAULT: gpu.module @kernels [#nvvm.target<chip = "sm_80">]

// TOO-OLD: error: 'sm_75' is not a GPU that qopt knows

!x = tensor<4x16xf32>
!y = tensor<4x2xf32>

func.func @main(%x: !x {qnn.range = array<f32: 0.0, 255.0>}) -> !y {
  %w = qnn.constant dense<127.0> : tensor<2x16xf32>
  %0 = qnn.dense %x, %w : (!x, tensor<2x16xf32>) -> !y
  %1 = qnn.softmax %0 axis 1 : !y
  return %1 : !y
}
