// RUN: qopt %s --qopt-generate-cpu-kernels=isa=avx512vnni | FileCheck %s -DDOT=x86.avx512.vpdpbusd.512
// RUN: qopt %s --qopt-generate-cpu-kernels=isa=avxvnni | FileCheck %s -DDOT=x86.avx512.vpdpbusd.256
// RUN: qopt %s --qopt-generate-cpu-kernels=isa=avx2 | FileCheck %s -DDOT=x86.avx2.pmadd.ub.sw
// RUN: qopt %s --qopt-generate-cpu-kernels=isa=avx512bw | FileCheck %s -DDOT=x86.avx512.pmaddubs.w.512
// RUN: qopt %s --qopt-generate-cpu-kernels=isa=sse2 | FileCheck %s -DDOT=x86.sse2.pmadd.wd
// RUN: qopt %s --qopt-generate-cpu-kernels=isa=dotprod | FileCheck %s -DDOT=aarch64.neon.sdot
// RUN: not qopt %s --qopt-generate-cpu-kernels=isa=mmx 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown isa 'mmx'

// The input's writer stores between the borders, so nothing is copied.
// CHECK-LABEL: @main
// CHECK: %[[PADDED:.+]] = memref.alloc() : memref<1x10x8xi8>
// CHECK: %[[INSIDE:.+]] = memref.subview %[[PADDED]][0, 1, 0] [1, 8, 8]
// CHECK: linalg.fill {{.*}} outs(%[[INSIDE]]
// CHECK-NOT: memref.copy
// CHECK: kernel.implementation = "borders
// CHECK: kernel.implementation = "conv {{.*}} kernel.work = array<i64: 384,
// CHECK-NOT: kernel.conv
// CHECK: llvm.call_intrinsic "llvm.[[DOT]]"
func.func @main(%y: memref<1x8x2xf32>) {
  %one = arith.constant 1 : i8
  %x = memref.alloc() : memref<1x8x8xi8>
  linalg.fill ins(%one : i8) outs(%x : memref<1x8x8xi8>)
  kernel.conv %x into %y {generated, weights = dense<1> : tensor<2x3x8xi8>,
    scales = array<f32: 1.0, 2.0>, bias = array<f32: 0.0, 0.0>, strides = array<i64: 1>,
    dilations = array<i64: 1>, pads = array<i64: 1, 1>} : memref<1x8x8xi8>, memref<1x8x2xf32>
  return
}
