// RUN: %write_npz %t.npz x=1x1x4:1,2,3,4
// RUN: qopt-run %s --input=%t.npz | FileCheck %s
// RUN: qopt %s --qopt-slice-channel=step=1 -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR < %t.mlir
// RUN: qopt-run %t.mlir --input=%t.npz | FileCheck %s
// RUN: qopt-run %t.mlir --input=%t.npz --target=llvm | FileCheck %s

!t = tensor<1x1x4xf32>

// The first two filters see [1, 2], and the others [3, 4].
// CHECK: [21, 42, 129, 172]
// IR-COUNT-4: qnn.conv
// IR-NOT: qnn.conv
// IR: qnn.concat {{.*}} axis 2
func.func @main(%x: !t {qnn.name = "x"}) -> !t {
  %w = qnn.constant dense<[[[1.0, 10.0]], [[2.0, 20.0]], [[3.0, 30.0]], [[4.0, 40.0]]]>
      : tensor<4x1x2xf32>
  %y = qnn.conv %x, %w groups 2 : (!t, tensor<4x1x2xf32>) -> !t
  return %y : !t
}
