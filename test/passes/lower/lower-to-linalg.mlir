// RUN: qopt %s --qopt-lower-to-linalg --canonicalize --mlir-print-local-scope | FileCheck %s --implicit-check-not=qnn. --implicit-check-not='!quant'

!x = tensor<1x7x2x!quant.uniform<u8:f32, 0.5:3>>
!w = tensor<4x2x2x!quant.uniform<i8:f32, 0.5>>
!acc = tensor<1x3x4x!quant.uniform<i32:f32, 0.25>>

// CHECK-LABEL: @conv(
// CHECK-SAME: tensor<1x7x2xi8>, %{{.+}}: tensor<4x2x2xi8>) -> tensor<1x3x4xi32>
// CHECK-DAG: %[[FILL:.+]] = arith.constant 3 : i8
// CHECK-DAG: %[[ZERO_POINT:.+]] = arith.constant 3 : i32
// CHECK: %[[PADDED:.+]] = tensor.pad %arg0 low[0, 1, 0] high[0, 0, 0]
// CHECK: tensor.yield %[[FILL]]
// CHECK: linalg.generic {{.*}} -> (d0, d1 * 2 + d3 * 3, d4)>{{.*}} ins(%[[PADDED]], %arg1
// CHECK-NEXT: ^bb0(%[[X:.+]]: i8, %[[W:.+]]: i8, %[[SUM:.+]]: i32)
// CHECK-DAG: %[[WIDE:.+]] = arith.extui %[[X]]
// CHECK-DAG: %[[CENTRED:.+]] = arith.subi %[[WIDE]], %[[ZERO_POINT]]
// CHECK-DAG: %[[WEIGHT:.+]] = arith.extsi %[[W]]
// CHECK: %[[PRODUCT:.+]] = arith.muli %[[CENTRED]], %[[WEIGHT]]
// CHECK: arith.addi %[[SUM]], %[[PRODUCT]]
func.func @conv(%x: !x, %w: !w) -> !acc {
  %y = qnn.conv %x, %w strides [2] dilations [3] pads [1, 0] : (!x, !w) -> !acc
  return %y : !acc
}

!f = tensor<2xf32>
!a = tensor<2x!quant.uniform<u8:f32, 0.5:3>>
!b = tensor<2x!quant.uniform<i4:f32, 2.0:-1>>

// CHECK-LABEL: @changes_of_scale
// CHECK-DAG: %[[SCALE_A:.+]] = arith.constant 5.000000e-01
// CHECK-DAG: %[[SCALE_B:.+]] = arith.constant 2.000000e+00
// CHECK-DAG: %[[RATIO:.+]] = arith.constant 2.500000e-01
// CHECK-DAG: %[[ZERO_A:.+]] = arith.constant 3 : i32
// CHECK-DAG: %[[ZERO_B:.+]] = arith.constant -1 : i32
// CHECK: kernel.quantize %{{.+}}, %[[SCALE_A]], %[[ZERO_A]] within [0, 255] : i8
// CHECK: kernel.requantize unsigned %{{.+}}, %[[ZERO_A]], %[[RATIO]], %[[ZERO_B]] within [-8, 7] : i8 to i8
// CHECK: kernel.dequantize %{{.+}}, %[[ZERO_B]], %[[SCALE_B]] : i8
func.func @changes_of_scale(%x: !f) -> !f {
  %0 = qnn.quantize %x : !f to !a
  %1 = qnn.requantize %0 : !a to !b
  %2 = qnn.dequantize %1 : !b to !f
  return %2 : !f
}

// CHECK-LABEL: @signedness_moves_into_the_ops
// CHECK: arith.maxui
// CHECK: arith.maxsi
// CHECK: kernel.observe %arg2 as 4
func.func @signedness_moves_into_the_ops(%a: !a, %b: !b, %f: !f) -> (!a, !b) {
  %0 = qnn.relu %a : !a
  %1 = qnn.relu %b : !b
  qnn.observe %f as 4 : !f
  return %0, %1 : !a, !b
}

// CHECK-LABEL: @index_from_data
// CHECK: cf.assert %{{.+}}, "an op got an index outside its axis of size 2"
// CHECK: %[[I:.+]] = arith.minui
// CHECK-NEXT: tensor.extract %arg0[%[[I]]]
func.func @index_from_data(%x: tensor<2xf32>, %i: tensor<i64>) -> tensor<f32> {
  %y = qnn.gather %x, %i axis 0 : (tensor<2xf32>, tensor<i64>) -> tensor<f32>
  return %y : tensor<f32>
}
