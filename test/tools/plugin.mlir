// DEFINE: %{opt} = mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin
// RUN: %{opt} --pass-pipeline='builtin.module(qopt-separate-bias)' | FileCheck %s --check-prefix=BIAS
// RUN: %{opt} --pass-pipeline='builtin.module(qopt-fuse-constant)' | FileCheck %s --check-prefix=FUSED
// RUN: %{opt} --pass-pipeline='builtin.module(qopt-fuse-constant,qopt-int8,qopt-to-linalg)' \
// RUN:   | mlir-opt | FileCheck %s --check-prefix=LINALG
// RUN: %{opt} --pass-pipeline='builtin.module(qopt-to-onednn)' | FileCheck %s --check-prefix=ONEDNN

// BIAS: %[[P:.+]] = qnn.dense %arg0, %{{[^ ,]+}} :
// BIAS: qnn.add %[[P]]

// FUSED: %[[W:.+]] = qnn.constant dense<{{\[}}[1.270000e+02, 0.000000e+00], [-2.000000e+00, 1.270000e+02]]>
// FUSED: qnn.dense %arg0, %[[W]]

// LINALG-DAG: arith.constant dense<{{\[}}[127, 0], [-2, 127]]> : tensor<2x2xi8>
// LINALG-DAG: arith.constant dense<[2, -6]> : tensor<2xi32>
// LINALG-DAG: math.roundeven
// LINALG-DAG: arith.muli

// ONEDNN: llvm.call @qopt_run_kernel

!t = tensor<1x2xf32>
!w = tensor<2x2xf32>

func.func @main(%x: !t {qnn.range = array<f32: 0.0, 127.5>}) -> !t {
  %c = qnn.constant dense<[[127.0, -2.0], [0.0, 127.0]]> : !w
  %b = qnn.constant dense<[1.0, -3.0]> : tensor<2xf32>
  %w = qnn.transpose %c [1, 0] : !w -> !w
  %y = qnn.dense %x, %w, %b : (!t, !w, tensor<2xf32>) -> !t
  return %y : !t
}
