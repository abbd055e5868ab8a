// RUN: %write_npz %t.npz a=1x4:1.5,-2.5,3,120 b=1x4:0.25,0.75,-0.5,31
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt %s --qopt-insert-requantize -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR < %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s

!f = tensor<1x4xf32>
!a = tensor<1x4x!quant.uniform<u8:f32, 0.5:10>>
!b = tensor<1x4x!quant.uniform<i8:f32, 0.25>>
!y = tensor<1x4x!quant.uniform<u8:f32, 1.0:128>>
!w = tensor<2x4x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
!bias = tensor<2x!quant.uniform<i32:f32, 0.1>>
!z = tensor<1x2x!quant.uniform<i8:f32, 1.0>>

// IR: qnn.requantize
func.func @main(%a: !f {qnn.name = "a"}, %b: !f {qnn.name = "b"}) -> (!f, tensor<1x2xf32>) {
  %qa = qnn.quantize %a : !f to !a
  %qb = qnn.quantize %b : !f to !b

  // The sums 1.75, -1.75, 2.5 and 151 are rounded once, and saturate.
  // CHECK: [2, -2, 2, 127]
  %sum = qnn.add %qa, %qb : (!a, !b) -> !y
  %y = qnn.dequantize %sum : !y to !f

  // 1.5 - 0.3 and -5 + 6 + 1.7, with a bias on a scale of its own.
  // CHECK: [1, 3]
  %w = qnn.constant dense<[[1, 0, 0, 0], [0, 1, 1, 0]]> : tensor<2x4xi8> as !w
  %bias = qnn.constant dense<[-3, 17]> : tensor<2xi32> as !bias
  %layer = qnn.dense %qa, %w, %bias : (!a, !w, !bias) -> !z
  %z = qnn.dequantize %layer : !z to tensor<1x2xf32>
  return %y, %z : !f, tensor<1x2xf32>
}
