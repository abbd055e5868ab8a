// RUN: %write_npz %t.npz x=1x5x1:1,-2,3,6,-5
// RUN: qopt-run %s --input=%t.npz --target=llvm | FileCheck %s

!x = tensor<1x5x1xf32>
!y = tensor<1x3x1xf32>
!one = tensor<1x1x1xf32>
!a = !quant.uniform<i8:f32, 1.0:-7>
!b = !quant.uniform<u8:f32, 0.5:100>
!w = tensor<1x3x1x!quant.uniform<u8:f32, 1.0:200>>

func.func @main(%x: !x {qnn.name = "x"}) -> (!y, !y, !y, !y, !x, !one, !y, !y) {
  // The overhang does not count.
  // CHECK: [-0.5, 4.5, -5]
  %0 = qnn.average_pool %x window [2] strides [2] ceil_mode count_pads : !x -> !y
  // CHECK-NEXT: [3, 6, 3]
  %1 = qnn.max_pool %x window [2] dilations [2] : !x -> !y
  // CHECK-NEXT: [-5, 3, 1]
  %2 = qnn.slice %x axes [1] starts [-1] ends [-99] steps [-2] : !x -> !y
  // CHECK-NEXT: [-5, 1, 6]
  %i = qnn.constant dense<[-1, 0, 3]> : tensor<3xi64>
  %3 = qnn.gather %x, %i axis 1 : (!x, tensor<3xi64>) -> !y

  // exp(600) would overflow unless the maximum is subtracted first.
  // CHECK-NEXT: [0, 0, 0, 1, 0]
  %k = qnn.constant dense<100.0> : tensor<f32>
  %large = qnn.mul %x, %k : (!x, tensor<f32>) -> !x
  %4 = qnn.softmax %large axis 1 : !x

  // 0.6 on a step of 0.5.
  // CHECK-NEXT: [0.5]
  %q = qnn.quantize %x : !x to tensor<1x5x1x!a>
  %mean = qnn.global_average_pool %q : tensor<1x5x1x!a> -> tensor<1x1x1x!b>
  %5 = qnn.dequantize %mean : tensor<1x1x1x!b> to !one

  // -1 / 2, 7 / 3 and 1 / 2: the padding does not count.
  // CHECK-NEXT: [-0.5, 2.5, 0.5]
  %means = qnn.average_pool %q window [3] strides [2] pads [1, 1]
      : tensor<1x5x1x!a> -> tensor<1x3x1x!b>
  %6 = qnn.dequantize %means : tensor<1x3x1x!b> to !y

  // Unsigned weights that stand for [1, 0, -2].
  // CHECK-NEXT: [-5, -14, 13]
  %w = qnn.constant dense<[[[201], [200], [198]]]> : tensor<1x3x1xi8> as !w
  %conv = qnn.conv %q, %w : (tensor<1x5x1x!a>, !w) -> tensor<1x3x1x!b>
  %7 = qnn.dequantize %conv : tensor<1x3x1x!b> to !y
  return %0, %1, %2, %3, %4, %5, %6, %7 : !y, !y, !y, !y, !x, !one, !y, !y
}
