// RUN: qopt %s | qopt | FileCheck %s

!flag = tensor<i1>
!one = tensor<f32>

// CHECK-LABEL: @choose
// CHECK: qnn.choose 0 if %arg0 then(%arg1 : tensor<2xf32>) else(%arg2 : tensor<3xf32>) -> tensor<?xf32>
func.func @choose(%c: !flag, %a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<?xf32> {
  %y = qnn.choose 0 if %c then(%a : tensor<2xf32>) else(%b : tensor<3xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @loop
// CHECK: %[[X:.+]] = qnn.loop_begin 0 from %arg1
// CHECK: qnn.loop_end 1 if %arg0 while %{{.+}} carry(%[[X]] : tensor<f32>) next(%{{.+}}) stack(%[[X]] : tensor<f32>)
func.func @loop(%c: !flag, %start: !one, %limit: !one) -> (!one, tensor<?xf32>) {
  %x = qnn.loop_begin 0 from %start : !one -> !one
  %next = qnn.mul %x, %x : (!one, !one) -> !one
  %more = qnn.less %limit, %next : (!one, !one) -> !flag
  %last, %all = qnn.loop_end 1 if %c while %more carry(%x : !one) next(%next : !one)
      stack(%x : !one) -> !one, tensor<?xf32>
  return %last, %all : !one, tensor<?xf32>
}

// CHECK-LABEL: @search
// CHECK: qnn.non_zero %arg0 : (tensor<2x3xi1>) -> tensor<2x?xi64>
func.func @search(%x: tensor<2x3xi1>) -> tensor<2x?xi64> {
  %y = qnn.non_zero %x : (tensor<2x3xi1>) -> tensor<2x?xi64>
  return %y : tensor<2x?xi64>
}

// CHECK-LABEL: @recurrent
// CHECK: qnn.recurrent %arg0, %arg1, %arg2 {activations = ["Tanh"]
func.func @recurrent(%gates: tensor<5x1x8xf32>, %weights: tensor<8x8xf32>,
                     %initial: tensor<1x1x8xf32>) -> tensor<6x1x8xf32> {
  %y = qnn.recurrent %gates, %weights, %initial
      {activations = ["Tanh"], alphas = array<f32: 0.0>, betas = array<f32: 0.0>}
      : (tensor<5x1x8xf32>, tensor<8x8xf32>, tensor<1x1x8xf32>) -> tensor<6x1x8xf32>
  return %y : tensor<6x1x8xf32>
}
