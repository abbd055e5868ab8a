// RUN: %write_npz %t.npz x=1x4x1:1,-1,4,100 r=1x4x1:0.5,-1.5,2,20
// RUN: qopt %s --qopt-to-onednn | FileCheck %s --check-prefix=IR
// RUN: qopt-run %s --input=%t.npz --target=onednn | FileCheck %s
// RUN: qopt-run %s --input=%t.npz --target=llvm | FileCheck %s

!f = tensor<1x4x1xf32>
!x = tensor<1x4x1x!quant.uniform<u8:f32, 0.5:3>>
!w = tensor<1x2x1x!quant.uniform<i8:f32, 0.5>>
!b = tensor<1x!quant.uniform<i32:f32, 0.25>>
!acc = tensor<1x4x1x!quant.uniform<i32:f32, 0.25>>
!y = tensor<1x4x1x!quant.uniform<u8:f32, 1.0:10>>

// The sums are 4.75, -2.25, 14.25 and 325.25. The residual is read again after
// the kernel, which sums in place.
// CHECK: [5, 0, 14, 245]
// CHECK: [0.5, -1.5, 2, 20]
// IR: llvm.call @qopt_run_kernel
// IR-NOT: llvm.call @qopt_run_kernel
func.func @main(%x: !f {qnn.name = "x"}, %r: !f {qnn.name = "r"}) -> (!f, !f) {
  %qx = qnn.quantize %x : !f to !x
  %qr = qnn.quantize %r : !f to !x
  %w = qnn.constant dense<[[[2], [6]]]> : tensor<1x2x1xi8> as !w
  %b = qnn.constant dense<5> : tensor<1xi32> as !b
  %0 = qnn.conv %qx, %w, %b pads [1, 0] : (!x, !w, !b) -> !acc
  %1 = qnn.add %0, %qr : (!acc, !x) -> !y
  %2 = qnn.relu %1 : !y
  %3 = qnn.dequantize %2 : !y to !f
  %4 = qnn.dequantize %qr : !x to !f
  return %3, %4 : !f, !f
}
