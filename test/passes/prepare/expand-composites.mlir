// RUN: qopt %s --qopt-expand-composites | FileCheck %s

!q = tensor<4x5x8x!quant.uniform<u8:f32, 0.5:3>>
!k = tensor<2x7x8x!quant.uniform<i8:f32, 0.25>>

// CHECK-LABEL: @quantized
// CHECK: %[[GROUPS:.+]] = qnn.constant dense<[0, 0, 1, 1]>
// CHECK: %[[KEYS:.+]] = qnn.gather %arg1, %[[GROUPS]] axis 0
// CHECK: %[[COLUMNS:.+]] = qnn.transpose %[[KEYS]] [0, 2, 1]
// CHECK: qnn.matmul %arg0, %[[COLUMNS]] {{.*}} -> tensor<4x5x7x!quant.uniform<i32:f32, 1.25
// CHECK: qnn.add %{{.+}}, %arg2
// CHECK: %[[WEIGHTS:.+]] = qnn.exp
// CHECK: %[[TOTAL:.+]] = qnn.reduce_sum %[[WEIGHTS]] axes [2]
// CHECK: qnn.quantize %[[WEIGHTS]]
// CHECK: qnn.div %{{.+}}, %[[TOTAL]] {qnn.name = "y"}
func.func @quantized(%q: !q, %k: !k, %bias: tensor<7xf32>) -> tensor<4x5x8xf32> {
  %y = qnn.attention %q, %k, %k masks(%bias) scale 0.5
      {qnn.name = "y", weights_type = !quant.uniform<u8:f32, 0.00392157>}
      : (!q, !k, !k, tensor<7xf32>) -> tensor<4x5x8xf32>
  return %y : tensor<4x5x8xf32>
}

// Other ops stay as they are.
// CHECK-LABEL: @simple
// CHECK-NEXT: qnn.softmax %arg0
func.func @simple(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = qnn.softmax %x axis 0 : tensor<3xf32>
  return %y : tensor<3xf32>
}
