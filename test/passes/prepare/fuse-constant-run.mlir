// RUN: %write_npz %t.npz x=1x2:1,10
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt %s --qopt-fuse-constant -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR < %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s

!w = tensor<2x2xf32>
!t = tensor<1x2xf32>

// The weights are the transpose of [[7, 10], [15, 22]].
// CHECK: [157, 230]
// IR: func.func
// IR-NEXT: %[[W:.+]] = qnn.constant
// IR-NEXT: qnn.dense %arg0, %[[W]]
func.func @main(%x: !t {qnn.name = "x"}) -> !t {
  %c = qnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %square = qnn.matmul %c, %c : (!w, !w) -> !w
  %w = qnn.transpose %square [1, 0] : !w -> !w
  %y = qnn.dense %x, %w : (!t, !w) -> !t
  return %y : !t
}
