// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!q = !quant.uniform<u8:f32, 0.5:3>
!rows = !quant.uniform<i8:f32:0, {1.0, 2.0}>
!columns = !quant.uniform<i8:f32:1, {1.0, 2.0}>

// CHECK-LABEL: @dynamic(
// CHECK-SAME: %[[X:.+]]: tensor<?x8xf32>, %[[S:.+]]: tensor<3xi64>
// CHECK: qnn.reshape %[[X]] : tensor<?x8xf32> -> tensor<?x2x2xf32>
// CHECK: qnn.dynamic_reshape %[[X]], %[[S]] allow_zero : {{.*}} -> tensor<?x?x?xf32>
// CHECK: qnn.transpose %[[X]] [1, 0] : tensor<?x8xf32> -> tensor<8x?xf32>
// CHECK: qnn.pad %[[X]] low [1, 2] high [0, 3] fill 5.000000e-01 : {{.*}} -> tensor<?x13xf32>
// CHECK: qnn.slice %[[X]] axes [1] starts [-1] ends [-99] steps [-3] own_scale : {{.*}} -> tensor<?x3xf32>
// CHECK: qnn.gather %[[X]], %[[S]] axis 1 : {{.*}} -> tensor<?x3xf32>
// CHECK: qnn.concat %[[X]], %[[X]] axis 1 : {{.*}} -> tensor<?x16xf32>
func.func @dynamic(%x: tensor<?x8xf32>, %s: tensor<3xi64>) {
  %0 = qnn.reshape %x : tensor<?x8xf32> -> tensor<?x2x2xf32>
  %1 = qnn.dynamic_reshape %x, %s allow_zero
      : (tensor<?x8xf32>, tensor<3xi64>) -> tensor<?x?x?xf32>
  %2 = qnn.transpose %x [1, 0] : tensor<?x8xf32> -> tensor<8x?xf32>
  %3 = qnn.pad %x low [1, 2] high [0, 3] fill 0.5 : tensor<?x8xf32> -> tensor<?x13xf32>
  %4 = qnn.slice %x axes [1] starts [-1] ends [-99] steps [-3] own_scale
      : tensor<?x8xf32> -> tensor<?x3xf32>
  %5 = qnn.gather %x, %s axis 1 : (tensor<?x8xf32>, tensor<3xi64>) -> tensor<?x3xf32>
  %6 = qnn.concat %x, %x axis 1 : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return
}

// CHECK-LABEL: @quantized
// CHECK: qnn.pad {{.*}} fill 3.000000e+00 : {{.*}} -> tensor<3x!quant.uniform<u8:f32, 5.000000e-01:3>>
// CHECK: %[[R:.+]] = qnn.reshape {{.*}} -> tensor<1x2x!quant.uniform<i8:f32:1,
// CHECK: qnn.transpose %[[R]] [1, 0] {{.*}} -> tensor<2x1x!quant.uniform<i8:f32:0,
// CHECK: qnn.concat {{.*}} -> tensor<4x!quant.uniform<u8:f32, 5.000000e-01:3>>
func.func @quantized(%x: tensor<2x!q>, %v: tensor<2x!rows>) {
  %0 = qnn.pad %x low [1] high [0] fill 3.0 : tensor<2x!q> -> tensor<3x!q>
  %1 = qnn.reshape %v : tensor<2x!rows> -> tensor<1x2x!columns>
  %2 = qnn.transpose %1 [1, 0] : tensor<1x2x!columns> -> tensor<2x1x!rows>
  %3 = qnn.concat %x, %v axis 0 : (tensor<2x!q>, tensor<2x!rows>) -> tensor<4x!q>
  return
}
