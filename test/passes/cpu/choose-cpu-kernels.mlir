// RUN: qopt %s --qopt-choose-cpu-kernels=layers=light | FileCheck %s --check-prefixes=CHECK,LIGHT
// RUN: qopt %s --qopt-choose-cpu-kernels=layers=int8 | FileCheck %s --check-prefixes=CHECK,INT8
// RUN: qopt %s --qopt-choose-cpu-kernels=layers=all | FileCheck %s --check-prefixes=CHECK,ALL

// CHECK: kernel.conv {{.*}} generated
// LIGHT-NOT: generated
// INT8-NEXT: kernel.conv {{.*}} generated
// INT8-NOT: generated
// ALL-COUNT-2: kernel.conv {{.*}} generated
func.func @main(%short: memref<4x16xi8>, %long: memref<4x512xi8>, %real: memref<4x16xf32>,
                %y: memref<4x1xf32>) {
  kernel.conv %short into %y {weights = dense<1> : tensor<1x16xi8>, scales = array<f32: 1.0>,
    bias = array<f32: 0.0>, strides = array<i64>, dilations = array<i64>, pads = array<i64>}
    : memref<4x16xi8>, memref<4x1xf32>
  kernel.conv %long into %y {weights = dense<1> : tensor<1x512xi8>, scales = array<f32: 1.0>,
    bias = array<f32: 0.0>, strides = array<i64>, dilations = array<i64>, pads = array<i64>}
    : memref<4x512xi8>, memref<4x1xf32>
  kernel.conv %real into %y {weights = dense<1.0> : tensor<1x16xf32>, scales = array<f32: 1.0>,
    bias = array<f32: 0.0>, strides = array<i64>, dilations = array<i64>, pads = array<i64>}
    : memref<4x16xf32>, memref<4x1xf32>
  return
}
