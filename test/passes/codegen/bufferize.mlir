// RUN: qopt %s --qopt-bufferize --cse --canonicalize --split-input-file --verify-diagnostics | FileCheck %s

!t = tensor<1x2x2xf32>

// CHECK-LABEL: @writes_the_result_in_place(
// CHECK-SAME: %[[X:.+]]: memref<1x2x2xf32>, %[[Y:.+]]: memref<1x2x2xf32>) {
// CHECK-NEXT: kernel.matmul %[[X]], %[[X]] into %[[Y]]
// CHECK-NEXT: kernel.observe %[[Y]]
// CHECK-NEXT: return{{$}}
func.func @writes_the_result_in_place(%x: !t) -> !t {
  %init = tensor.empty() : !t
  %y = kernel.matmul %x, %x into %init : !t, !t, !t -> !t
  kernel.observe %y as 0 : !t
  return %y : !t
}

// CHECK-LABEL: @never_writes_an_input
// CHECK: memref.copy %arg1, %[[COPY:[^ ]+]]
// CHECK-NEXT: kernel.conv %arg0 into %[[COPY]]
func.func @never_writes_an_input(%x: !t, %residual: !t) -> !t {
  %y = kernel.conv %x into %residual {
      weights = dense<1.0> : tensor<2x1x2xf32>, scales = array<f32: 1.0, 1.0>,
      bias = array<f32: 0.0, 0.0>, strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 0, 0>, sum_scale = 1.0 : f32} : !t, !t -> !t
  return %y : !t
}

// CHECK-LABEL: @kernels_get_contiguous_buffers
// CHECK: %[[VIEW:.+]] = memref.subview %arg0
// CHECK: memref.copy %[[VIEW]], %[[COPY:[^ ]+]]
// CHECK: kernel.matmul %[[COPY]], %arg1 into %arg2
func.func @kernels_get_contiguous_buffers(%x: tensor<1x2x4xf32>, %w: !t) -> !t {
  %part = tensor.extract_slice %x[0, 0, 1] [1, 2, 2] [1, 1, 1] : tensor<1x2x4xf32> to !t
  %init = tensor.empty() : !t
  %y = kernel.matmul %part, %w into %init : !t, !t, !t -> !t
  return %y : !t
}

// CHECK-LABEL: @returns_its_input_twice
// CHECK-NEXT: memref.copy %arg0, %arg1
// CHECK-NEXT: memref.copy %arg0, %arg2
func.func @returns_its_input_twice(%x: !t) -> (!t, !t) {
  return %x, %x : !t, !t
}

// -----

// expected-error @+1 {{function 'dynamic' needs one block, and tensors of static shape only}}
func.func @dynamic(%x: tensor<?xf32>) {
  return
}
