// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

// CHECK-LABEL: @scalars(
// CHECK-SAME: %[[X:.+]]: f32, %[[S:.+]]: f32, %[[Z:.+]]: i32
// CHECK: %[[Q:.+]] = kernel.quantize %[[X]], %[[S]], %[[Z]] within [0, 255] : i8
// CHECK: %[[R:.+]] = kernel.requantize unsigned %[[Q]], %[[Z]], %[[S]], %[[Z]] within [-7, 7] : i8 to i16
// CHECK: kernel.dequantize %[[R]], %[[Z]], %[[S]] : i16
func.func @scalars(%x: f32, %s: f32, %z: i32) {
  %q = kernel.quantize %x, %s, %z within [0, 255] : i8
  %r = kernel.requantize unsigned %q, %z, %s, %z within [-7, 7] : i8 to i16
  %y = kernel.dequantize %r, %z, %s : i16
  return
}

// CHECK-LABEL: @conv
// CHECK: kernel.conv %arg0 into %arg1 {
// CHECK-SAME: input_zero_point = 3 : si32
// CHECK-SAME: pads = array<i64: 1, 0>, result_unsigned
// CHECK-SAME: sum_scale = 2.000000e+00 : f32, weights = dense<1> : tensor<1x2x2xi8>}
// CHECK-SAME: : tensor<1x4x2xi8>, tensor<1x4x1xi8> -> tensor<1x4x1xi8>
func.func @conv(%x: tensor<1x4x2xi8>, %init: tensor<1x4x1xi8>) {
  %y = kernel.conv %x into %init {
      weights = dense<1> : tensor<1x2x2xi8>, scales = array<f32: 0.5>, bias = array<f32: 1.0>,
      strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 1, 0>,
      input_zero_point = 3 : si32, sum_scale = 2.0 : f32, result_unsigned}
      : tensor<1x4x2xi8>, tensor<1x4x1xi8> -> tensor<1x4x1xi8>
  return
}

!m = memref<1x2x2xf32>
func.func private @task(!m, index, index)

// CHECK-LABEL: @buffers
// CHECK: kernel.matmul %arg0, %arg0 into %arg1 : {{.*}}, memref<1x2x2xf32>{{$}}
// CHECK: kernel.observe %arg1 as 3 : memref<1x2x2xf32>
// CHECK: kernel.launch @task(%arg1) over 2 : memref<1x2x2xf32>
func.func @buffers(%x: !m, %y: !m) {
  kernel.matmul %x, %x into %y : !m, !m, !m
  kernel.observe %y as 3 : !m
  kernel.launch @task(%y) over 2 : !m
  return
}

// CHECK-LABEL: @epilogue
// CHECK: kernel.matmul %arg0, %arg0 with(%arg1 : memref<1x1x2xi32>) into %arg0
// CHECK-SAME: epilogue {
// CHECK-NEXT: ^bb0(%[[SUM:.+]]: i32, %[[BIAS:.+]]: i32, %{{.+}}: i8):
// CHECK-NEXT: %[[INDEX:.+]] = arith.addi %[[SUM]], %[[BIAS]]
// CHECK-NEXT: %[[Y:.+]] = kernel.lookup %[[INDEX]] {table = dense<[4, 7]> : tensor<2xi8>} : i8
// CHECK-NEXT: kernel.yield %[[Y]] : i8
!bytes = memref<1x2x2xi8>
func.func @epilogue(%x: !bytes, %bias: memref<1x1x2xi32>) {
  kernel.matmul %x, %x with(%bias : memref<1x1x2xi32>) into %x : !bytes, !bytes, !bytes epilogue {
  ^bb0(%sum: i32, %b: i32, %old: i8):
    %index = arith.addi %sum, %b : i32
    %y = kernel.lookup %index {table = dense<[4, 7]> : tensor<2xi8>} : i8
    kernel.yield %y : i8
  }
  return
}
