// RUN: qopt %s --qopt-generate-cpu-kernels='isa=avx512vnni amx' | FileCheck %s

// Lines of 7 pixels are joined to fill the 16 rows of a register.
// CHECK-LABEL: @short_lines
// CHECK: kernel.implementation = "conv 32x16 amx
func.func @short_lines(%x: memref<1x9x9x64xi8>, %y: memref<1x7x7x1xf32>) {
  kernel.conv %x into %y {generated, weights = dense<1> : tensor<1x3x3x64xi8>,
    scales = array<f32: 1.0>, bias = array<f32: 0.0>, strides = array<i64: 1, 1>,
    dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>}
    : memref<1x9x9x64xi8>, memref<1x7x7x1xf32>
  return
}

// CHECK-LABEL: @stem
// CHECK: %[[STACKED:.+]] = memref.alloc() : memref<1x5x37x6xi8>
// CHECK: %[[STACKED]]{{.*}}kernel.implementation = "stack
// CHECK: %[[STACKED]]{{.*}}kernel.implementation = "conv 32x16 amx
func.func @stem(%x: memref<1x9x37x3xi8>, %y: memref<1x2x16x1xf32>) {
  kernel.conv %x into %y {generated, weights = dense<1> : tensor<1x7x7x3xi8>,
    scales = array<f32: 1.0>, bias = array<f32: 0.0>, strides = array<i64: 2, 2>,
    dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>}
    : memref<1x9x37x3xi8>, memref<1x2x16x1xf32>
  return
}

// CHECK-LABEL: @products
// CHECK: kernel.implementation = "matmul 16x64 amx
// CHECK: kernel.implementation = "matmul {{[0-9x]+}} avx512vnni
func.func @products(%deep: memref<1x64x64xi8>, %shallow: memref<1x64x32xi8>, %y: memref<1x64x64xi32>) {
  kernel.matmul %deep, %deep into %y {generated, rhs_zero_point = 3 : si32}
    : memref<1x64x64xi8>, memref<1x64x64xi8>, memref<1x64x64xi32>
  kernel.matmul %shallow, %shallow into %y {generated, rhs_transposed}
    : memref<1x64x32xi8>, memref<1x64x32xi8>, memref<1x64x64xi32>
  return
}
