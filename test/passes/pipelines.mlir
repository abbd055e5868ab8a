// RUN: qopt %s --qopt-prepare -o %t.prepared.mlir
// RUN: FileCheck %s --check-prefix=PREPARE --implicit-check-not=qnn.batch_norm < %t.prepared.mlir
// RUN: qopt %s --qopt-prepare=slice-step=1 | FileCheck %s --check-prefix=SLICED
// RUN: qopt %t.prepared.mlir --qopt-int8 -o %t.int8.mlir
// RUN: FileCheck %s --check-prefix=INT8 --implicit-check-not=qnn.clip < %t.int8.mlir

// Stock mlir-opt can read the result only if all its ops are upstream ones.
// RUN: qopt %t.int8.mlir --qopt-to-linalg | mlir-opt | FileCheck %s --check-prefix=LINALG
// RUN: qopt %t.int8.mlir --qopt-to-onednn | mlir-opt | FileCheck %s --check-prefix=ONEDNN
// RUN: qopt %t.int8.mlir --qopt-to-llvm | mlir-opt | FileCheck %s --check-prefix=LOOPS --implicit-check-not=qopt_run_kernel
// RUN: qopt %s --qopt-to-onednn | FileCheck %s --check-prefix=ONEDNN

// RUN: %write_npz %t.npz x=1x2x3:1,0,1,0,3,5
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.prepared.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.int8.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.int8.mlir --input=%t.npz --target=llvm | FileCheck %s

// PREPARE: %[[X:.+]] = qnn.transpose %arg0
// PREPARE: %[[PAD:.+]] = qnn.pad %[[X]]
// PREPARE: %[[CONV:.+]] = qnn.conv %[[PAD]], %{{[^ ,]+}} :
// PREPARE: %[[SUM:.+]] = qnn.add %[[CONV]], %{{.+}} {qnn.name = "batch_norm"}
// PREPARE: %[[RELU:.+]] = qnn.relu %[[SUM]]
// PREPARE: qnn.conv %[[RELU]]

// SLICED-COUNT-2: own_scale
// SLICED-NOT: own_scale

// INT8: qnn.quantize
// INT8: %[[CONV:.+]] = qnn.conv {{.*}}<i32:
// INT8: %[[SUM:.+]] = qnn.add %[[CONV]]
// INT8-NEXT: %[[HIDDEN:.+]] = qnn.requantize %[[SUM]] {{.*}}<u8:f32, 1.000000e+00>>
// INT8-NOT: qnn.relu
// INT8: qnn.conv %[[HIDDEN]]
// INT8-NEXT: qnn.dequantize

// LINALG: func.func @main({{.*}}tensor<1x2x3xf32>
// LINALG-COUNT-2: arith.muli

// ONEDNN: llvm.func @main(
// ONEDNN-COUNT-2: llvm.call @qopt_run_kernel
// ONEDNN-NOT: llvm.call @qopt_run_kernel
// ONEDNN: llvm.func @main_load(
// ONEDNN-COUNT-2: llvm.call @qopt_create_conv

// LOOPS: llvm.func @main(
// LOOPS: llvm.mul

!x = tensor<1x2x3xf32>
!y = tensor<1x1x3xf32>
!v = tensor<1xf32>

// The first layer gives [254, -12, 234], and the batch norm halves it and adds 2.
// Every value lies on its 8-bit grid.
// CHECK: [16383, 0, 15113]
func.func @main(%x: !x {qnn.name = "x", qnn.range = array<f32: 0.0, 255.0>}) -> !y {
  %w1 = qnn.constant dense<[[[0.0, 254.0], [0.0, -4.0]]]> : tensor<1x2x2xf32>
  %w2 = qnn.constant dense<127.0> : tensor<1x1x1xf32>
  %zero = qnn.constant dense<0.0> : !v
  %two = qnn.constant dense<2.0> : !v
  %variance = qnn.constant dense<16.0> : !v
  %0 = qnn.conv %x, %w1 pads [1, 0] channels_first : (!x, tensor<1x2x2xf32>) -> !y
  %1 = qnn.batch_norm %0, %two, %two, %zero, %variance axis 1 epsilon 0.0
      : (!y, !v, !v, !v, !v) -> !y
  %2 = qnn.relu %1 {qnn.range = array<f32: 0.0, 255.0>} : !y
  %3 = qnn.conv %2, %w2 channels_first : (!y, tensor<1x1x1xf32>) -> !y
  return %3 : !y
}
