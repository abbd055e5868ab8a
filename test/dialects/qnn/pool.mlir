// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!a = !quant.uniform<u8:f32, 0.5:3>
!b = !quant.uniform<u8:f32, 0.25>

// CHECK-LABEL: @sliding
// CHECK: qnn.max_pool %{{.+}} window [2] strides [2] dilations [2] ceil_mode : {{.*}} -> tensor<?x3x4xf32>
// CHECK: qnn.average_pool %{{.+}} window [3] pads [1, 2] channels_first count_pads : {{.*}} -> tensor<?x6x5xf32>
func.func @sliding(%x: tensor<?x6x4xf32>) {
  %0 = qnn.max_pool %x window [2] strides [2] dilations [2] ceil_mode
      : tensor<?x6x4xf32> -> tensor<?x3x4xf32>
  %1 = qnn.average_pool %x window [3] count_pads pads [1, 2] channels_first
      : tensor<?x6x4xf32> -> tensor<?x6x5xf32>
  return
}

// CHECK-LABEL: @global
// CHECK: qnn.global_max_pool %{{.+}} channels_first : {{.*}} -> tensor<1x2x1x1x!quant
// CHECK: qnn.global_average_pool {{.*}} -> tensor<1x1x1x3x!quant.uniform<u8:f32, 2.500000e-01>>
func.func @global(%x: tensor<1x2x?x3x!a>) {
  %0 = qnn.global_max_pool %x channels_first : tensor<1x2x?x3x!a> -> tensor<1x2x1x1x!a>
  %1 = qnn.global_average_pool %x : tensor<1x2x?x3x!a> -> tensor<1x1x1x3x!b>
  return
}
