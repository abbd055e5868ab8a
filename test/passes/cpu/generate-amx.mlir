// RUN: qopt %s --qopt-generate-cpu-kernels='isa=avx512vnni amx' | FileCheck %s
// RUN: not qopt %s --qopt-generate-cpu-kernels='isa=avx2 amx' 2>&1 | FileCheck %s --check-prefix=WRONG

// WRONG: amx needs isa=avx512vnni

// One row gains nothing from the matrix unit.
// CHECK-LABEL: @main
// CHECK: kernel.implementation = "conv 10x16 amx avx512vnni"
// CHECK: kernel.implementation = "conv 1x16 avx512vnni"
// CHECK: llvm.x86.ldtilecfg
// CHECK: llvm.x86.tdpbusd
// CHECK: llvm.x86.tilestored64
// CHECK: llvm.x86.tilerelease
func.func @main(%rows: memref<10x128xi8>, %y: memref<10x2xf32>,
                %row: memref<1x128xi8>, %z: memref<1x2xf32>) {
  kernel.conv %rows into %y {generated, weights = dense<1> : tensor<2x128xi8>,
    scales = array<f32: 1.0, 2.0>, bias = array<f32: 0.0, 0.0>, strides = array<i64>,
    dilations = array<i64>, pads = array<i64>} : memref<10x128xi8>, memref<10x2xf32>
  kernel.conv %row into %z {generated, weights = dense<1> : tensor<2x128xi8>,
    scales = array<f32: 1.0, 2.0>, bias = array<f32: 0.0, 0.0>, strides = array<i64>,
    dilations = array<i64>, pads = array<i64>} : memref<1x128xi8>, memref<1x2xf32>
  return
}
