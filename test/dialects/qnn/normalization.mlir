// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!v = tensor<2xf32>

// CHECK-LABEL: @normalize
// CHECK: %[[Y:.+]] = qnn.batch_norm %arg0, %arg1, %arg2, %arg3, %arg4 axis 1 epsilon 2.500000e-01
// CHECK: qnn.softmax %[[Y]] axis 0 : tensor<?x2xf32>
func.func @normalize(%x: tensor<?x2xf32>, %scale: !v, %bias: !v, %mean: !v, %variance: !v) {
  %y = qnn.batch_norm %x, %scale, %bias, %mean, %variance axis 1 epsilon 0.25
      : (tensor<?x2xf32>, !v, !v, !v, !v) -> tensor<?x2xf32>
  %z = qnn.softmax %y axis 0 : tensor<?x2xf32>
  return
}

// CHECK-LABEL: @layer_norm
// CHECK: qnn.layer_norm %arg0, %arg1, %arg2 axis 1 epsilon 2.500000e-01
func.func @layer_norm(%x: tensor<?x2xf32>, %scale: !v, %bias: !v) {
  %y = qnn.layer_norm %x, %scale, %bias axis 1 epsilon 0.25
      : (tensor<?x2xf32>, !v, !v) -> tensor<?x2xf32>
  return
}
