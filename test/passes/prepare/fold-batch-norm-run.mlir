// RUN: %write_npz %t.npz x=1x2x1:1,7
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt %s --qopt-fold-batch-norm --qopt-fuse-constant -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR < %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s

!v = tensor<2xf32>
!y = tensor<1x2x2xf32>

// (3 x + 1 - 3) / 4 * [2, 1] + 0.5. The old bias is scaled along with the weights.
// CHECK: [1, 0.75, 10, 5.25]
// IR-DAG: %[[W:.+]] = qnn.constant dense<{{.+}}1.500000e+00{{.+}}7.500000e-01{{.+}}> : tensor<2x1x1xf32>
// IR-DAG: %[[B:.+]] = qnn.constant dense<[-5.000000e-01, 0.000000e+00]>
// IR: %[[Y:.+]] = qnn.conv %arg0, %[[W]], %[[B]]
// IR-NEXT: return %[[Y]]
func.func @main(%x: tensor<1x2x1xf32> {qnn.name = "x"}) -> !y {
  %w = qnn.constant dense<3.0> : tensor<2x1x1xf32>
  %b = qnn.constant dense<1.0> : !v
  %scale = qnn.constant dense<[2.0, 1.0]> : !v
  %shift = qnn.constant dense<0.5> : !v
  %mean = qnn.constant dense<3.0> : !v
  %variance = qnn.constant dense<15.0> : !v
  %0 = qnn.conv %x, %w, %b : (tensor<1x2x1xf32>, tensor<2x1x1xf32>, !v) -> !y
  %1 = qnn.batch_norm %0, %scale, %shift, %mean, %variance axis 2 epsilon 1.0
      : (!y, !v, !v, !v, !v) -> !y
  return %1 : !y
}
