// RUN: %write_npz %t.npz x=1x2x2:1,2,3,4
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt %s --qopt-separate-bias -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR < %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s

!t = tensor<1x2x2xf32>

// Square, so that a bias along the wrong axis would still verify.
// CHECK: [14, 16, 19, 20]
// IR: qnn.add
func.func @main(%x: !t {qnn.name = "x"}) -> !t {
  %w = qnn.constant dense<[[[1.0], [1.0]], [[2.0], [-1.0]]]> : tensor<2x2x1xf32>
  %b = qnn.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %y = qnn.conv %x, %w, %b channels_first : (!t, tensor<2x2x1xf32>, tensor<2xf32>) -> !t
  return %y : !t
}
