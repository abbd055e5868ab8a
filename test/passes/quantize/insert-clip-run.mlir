// RUN: %write_npz %t.npz x=1x4:4,-8,10,-10 y=1x2:3,2e9
// RUN: qopt-run %s --input=%t.npz | FileCheck %s --check-prefix=BEFORE
// RUN: qopt %s --qopt-insert-clip -o %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s --check-prefix=AFTER

!x = tensor<1x4xf32>
!y = tensor<1x2xf32>
// 1 / (63.5 * 127)
!qx = tensor<1x4x!quant.uniform<i32:f32, 1.24000248e-4>>
!qy = tensor<1x2x!quant.uniform<i32:f32, 1.0>>

func.func @main(%x: !x {qnn.name = "x"}, %y: !y {qnn.name = "y"}) -> (!x, !y) {
  // 5 is 40322.5 steps, which takes 17 bits: the bound is 65535 steps, not 5.
  // BEFORE: [4, -8, 10, -10]
  // AFTER: [4, -8, 8.12636, -8.12636]
  %0 = qnn.quantize %x {qnn.range = array<f32: -5.0, 5.0>} : !x to !qx
  %1 = qnn.dequantize %0 : !qx to !x

  // Unclipped, 4e9 wraps around.
  // BEFORE: [6, -2.94967e+08]
  // AFTER: [6, 2.14748e+09]
  %2 = qnn.quantize %y : !y to !qy
  %3 = qnn.add %2, %2 : (!qy, !qy) -> !qy
  %4 = qnn.dequantize %3 : !qy to !y
  return %1, %4 : !x, !y
}
