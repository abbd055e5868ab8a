// RUN: %write_npz %t.npz x=1x2x3:1,2,3,4,5,6
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt %s --qopt-layout -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR < %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s

!y = tensor<1x2x2xf32>

// The convolution gives [[13, 18], [-3, -3]]. The tensor is square, so only the
// values show whether each broadcast kept its axis.
// CHECK: [113, 136, 197, 194]
// IR-NOT: channels_first
// IR: qnn.conv
// IR-NOT: channels_first
func.func @main(%x: tensor<1x2x3xf32> {qnn.name = "x"}) -> !y {
  %w = qnn.constant dense<[[[1.0, 2.0], [2.0, 0.0]], [[0.0, 1.0], [0.0, -1.0]]]> : tensor<2x2x2xf32>
  %channels = qnn.constant dense<[[100.0], [200.0]]> : tensor<2x1xf32>
  %positions = qnn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = qnn.conv %x, %w channels_first : (tensor<1x2x3xf32>, tensor<2x2x2xf32>) -> !y
  %1 = qnn.mul %0, %positions : (!y, tensor<2xf32>) -> !y
  %2 = qnn.add %channels, %1 : (tensor<2x1xf32>, !y) -> !y
  return %2 : !y
}
