// DEFINE: %{read} = qopt %s --split-input-file --verify-diagnostics
// RUN: %{read} | qopt --split-input-file | FileCheck %s
// RUN: %{read} --mlir-print-op-generic | qopt --split-input-file | FileCheck %s

// CHECK-LABEL: @graph(
// CHECK-SAME: %[[X:.+]]: memref<4xf32>, %[[Y:.+]]: memref<4xi8>
// CHECK-NEXT: kernel.graph ins(%[[X]] : memref<4xf32>) outs(%[[Y]] : memref<4xi8>)
// CHECK-SAME: {arena_bytes = 64 : i64, capability = 90 : i64, constants = [dense<1> : tensor<4xi8>],
// CHECK-SAME: flags = array<i64: 2, 16>, kernels = ["step"], launches = [array<i64: 1, 32, 0, 0, 0, 3, 0, 1, 0>],
// CHECK-SAME: messages = ["out of range"], ptx = ".version 7.8\0A"}
// CHECK-NEXT: kernel.graph outs(%[[Y]] : memref<4xi8>) {
func.func @graph(%x: memref<4xf32>, %y: memref<4xi8>) {
  kernel.graph ins(%x : memref<4xf32>) outs(%y : memref<4xi8>) {
      ptx = ".version 7.8\n", capability = 90, arena_bytes = 64, constants = [dense<1> : tensor<4xi8>],
      kernels = ["step"], launches = [array<i64: 1, 32, 0, 0, 0, 3, 0, 1, 0>],
      messages = ["out of range"], flags = array<i64: 2, 16>}
  kernel.graph outs(%y : memref<4xi8>) {ptx = "", capability = 80, arena_bytes = 0, constants = [],
      kernels = [], launches = [], messages = [], flags = array<i64>}
  return
}

// CHECK-LABEL: @transposed(
// CHECK-NEXT: kernel.matmul %arg0, %arg1 into %arg2 {rhs_transposed} : memref<1x2x4xi8>, memref<1x3x4xi8>,
func.func @transposed(%x: memref<1x2x4xi8>, %w: memref<1x3x4xi8>, %y: memref<1x2x3xi32>) {
  kernel.matmul %x, %w into %y {rhs_transposed} : memref<1x2x4xi8>, memref<1x3x4xi8>, memref<1x2x3xi32>
  return
}

// -----

func.func @depth_not_last(%x: memref<1x2x4xi8>, %w: memref<1x4x3xi8>, %y: memref<1x2x3xi32>) {
  // expected-error @+1 {{'kernel.matmul' op needs shapes}}
  kernel.matmul %x, %w into %y {rhs_transposed} : memref<1x2x4xi8>, memref<1x4x3xi8>, memref<1x2x3xi32>
  return
}

// -----

func.func @transposed_floats(%x: memref<1x2x2xf32>) {
  // expected-error @+1 {{'kernel.matmul' op takes only bytes transposed on the CPU}}
  kernel.matmul %x, %x into %x {generated, rhs_transposed} : memref<1x2x2xf32>, memref<1x2x2xf32>, memref<1x2x2xf32>
  return
}

// -----

func.func @no_launch() {
  // expected-error @+1 {{'kernel.graph' op needs a launch per kernel, and an address per message}}
  kernel.graph {ptx = "", capability = 80, arena_bytes = 0, constants = [],
      kernels = ["step"], launches = [], messages = [], flags = array<i64>}
  return
}

// -----

func.func @no_flag() {
  // expected-error @+1 {{'kernel.graph' op needs a launch per kernel, and an address per message}}
  kernel.graph {ptx = "", capability = 80, arena_bytes = 0, constants = [],
      kernels = [], launches = [], messages = ["out of range"], flags = array<i64>}
  return
}

// -----

func.func @two_sizes() {
  // expected-error @+1 {{'kernel.graph' op needs three sizes and then addresses in each launch}}
  kernel.graph {ptx = "", capability = 80, arena_bytes = 0, constants = [],
      kernels = ["step"], launches = [array<i64: 1, 32>], messages = [], flags = array<i64>}
  return
}

// -----

func.func @half_an_address() {
  // expected-error @+1 {{'kernel.graph' op needs three sizes and then addresses in each launch}}
  kernel.graph {ptx = "", capability = 80, arena_bytes = 0, constants = [],
      kernels = ["step"], launches = [array<i64: 1, 32, 0, 0>], messages = [], flags = array<i64>}
  return
}

// -----

// The only buffer is the arena, number 0.
func.func @no_such_buffer() {
  // expected-error @+1 {{'kernel.graph' op needs three sizes and then addresses in each launch}}
  kernel.graph {ptx = "", capability = 80, arena_bytes = 0, constants = [],
      kernels = ["step"], launches = [array<i64: 1, 32, 0, 1, 0>], messages = [], flags = array<i64>}
  return
}
