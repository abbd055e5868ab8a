// RUN: %write_npz %t.npz x=1x3x1:-1,-2,-4
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt %s --qopt-separate-pad -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR < %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s

!x = tensor<1x3x1xf32>
!y = tensor<1x4x1xf32>
!q = tensor<1x3x1x!quant.uniform<u8:f32, 1.0:100>>
!w = tensor<1x2x1x!quant.uniform<i8:f32, 1.0>>

// IR-COUNT-4: qnn.pad
func.func @main(%x: !x {qnn.name = "x"}) -> (!x, !y, !y, !x) {
  // CHECK: [-10, -21, -42]
  %w = qnn.constant dense<[[[1.0], [10.0]]]> : tensor<1x2x1xf32>
  %conv = qnn.conv %x, %w pads [1, 0] : (!x, tensor<1x2x1xf32>) -> !x

  // Zero padding would beat these all-negative windows.
  // CHECK: [-1, -1, -2, -4]
  %max = qnn.max_pool %x window [2] pads [1, 1] : !x -> !y

  // CHECK: [-0.5, -1.5, -3, -2]
  %mean = qnn.average_pool %x window [2] pads [1, 1] count_pads : !x -> !y

  // A stored 0 would stand for -100.
  // CHECK: [-21, -42, -4]
  %qx = qnn.quantize %x : !x to !q
  %qw = qnn.constant dense<[[[1], [10]]]> : tensor<1x2x1xi8> as !w
  %qy = qnn.conv %qx, %qw pads [0, 1] : (!q, !w) -> !q
  %y = qnn.dequantize %qy : !q to !x
  return %conv, %max, %mean, %y : !x, !y, !y, !x
}
