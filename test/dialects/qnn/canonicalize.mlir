// RUN: qopt %s --canonicalize | FileCheck %s

!t = tensor<2x3xf32>
!q = tensor<2x3x!quant.uniform<i8:f32, 0.5>>
!coarse = tensor<2x3x!quant.uniform<i8:f32, 4.0>>
!s = tensor<2xi64>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0, %arg1
func.func @identities(%x: !t, %q: !q) -> (!t, !q) {
  %0 = qnn.reshape %x : !t -> !t
  %1 = qnn.transpose %0 [0, 1] : !t -> !t
  %2 = qnn.pad %1 low [0, 0] high [0, 0] fill 1.0 : !t -> !t
  %3 = qnn.slice %2 axes [1] starts [0] ends [99] : !t -> !t
  %4 = qnn.concat %3 axis 0 : (!t) -> !t
  %5 = qnn.cast %4 : !t to !t
  %6 = qnn.requantize %q : !q to !q
  return %5, %6 : !t, !q
}

// CHECK-LABEL: @empty_operands
// CHECK-SAME: (%[[X:.+]]: tensor<2x3xf32>, %{{.+}}: tensor<2x0xf32>, %[[OPEN:.+]]: tensor<2x?xf32>)
// CHECK-NEXT: %[[BOTH:.+]] = qnn.concat %[[X]], %[[OPEN]] axis 1
// CHECK-NEXT: return %[[X]], %[[BOTH]]
func.func @empty_operands(%x: tensor<2x3xf32>, %none: tensor<2x0xf32>, %open: tensor<2x?xf32>)
    -> (tensor<2x3xf32>, tensor<2x?xf32>) {
  %0 = qnn.concat %x, %none axis 1 : (tensor<2x3xf32>, tensor<2x0xf32>) -> tensor<2x3xf32>
  %1 = qnn.concat %none, %x, %open axis 1
      : (tensor<2x0xf32>, tensor<2x3xf32>, tensor<2x?xf32>) -> tensor<2x?xf32>
  return %0, %1 : tensor<2x3xf32>, tensor<2x?xf32>
}

// Each of these returns its input's type, but other values.
// CHECK-LABEL: @not_identities
// CHECK-NEXT: qnn.slice
// CHECK-NEXT: qnn.quantize
// CHECK-NEXT: qnn.requantize
// CHECK-NEXT: qnn.requantize
// CHECK-NEXT: qnn.dequantize
// CHECK-NEXT: qnn.slice
func.func @not_identities(%x: !t, %open: tensor<?xf32>) -> (!t, tensor<?xf32>) {
  %0 = qnn.slice %x axes [1] starts [-1] ends [-99] steps [-1] : !t -> !t
  %1 = qnn.quantize %0 : !t to !q
  %2 = qnn.requantize %1 : !q to !coarse
  %3 = qnn.requantize %2 : !coarse to !q
  %4 = qnn.dequantize %3 : !q to !t
  %5 = qnn.slice %open axes [0] starts [1] ends [3] : tensor<?xf32> -> tensor<?xf32>
  return %4, %5 : !t, tensor<?xf32>
}

// CHECK-LABEL: @chains
// CHECK-NEXT: %[[T:.+]] = qnn.transpose %arg0 [1, 2, 0]
// CHECK-NEXT: %[[R:.+]] = qnn.reshape %arg0 : tensor<2x3x4xf32> -> tensor<6x4xf32>
// CHECK-NEXT: return %[[T]], %[[R]]
func.func @chains(%x: tensor<2x3x4xf32>) -> (tensor<3x4x2xf32>, tensor<6x4xf32>) {
  %0 = qnn.transpose %x [1, 0, 2] : tensor<2x3x4xf32> -> tensor<3x2x4xf32>
  %1 = qnn.transpose %0 [0, 2, 1] : tensor<3x2x4xf32> -> tensor<3x4x2xf32>
  %2 = qnn.reshape %x : tensor<2x3x4xf32> -> tensor<24xf32>
  %3 = qnn.reshape %2 : tensor<24xf32> -> tensor<6x4xf32>
  return %1, %3 : tensor<3x4x2xf32>, tensor<6x4xf32>
}

// CHECK-LABEL: @become_reshapes
// CHECK-NEXT: %[[R:.+]] = qnn.reshape %arg0 {qnn.name = "t"} : {{.*}} -> tensor<?x8x1xf32>
// CHECK-NEXT: %[[F:.+]] = qnn.reshape %arg0 : {{.*}} -> tensor<?x8xf32>
// CHECK-NEXT: return %[[R]], %[[F]]
func.func @become_reshapes(%x: tensor<?x1x8xf32>) -> (tensor<?x8x1xf32>, tensor<?x8xf32>) {
  %0 = qnn.transpose %x [0, 2, 1] {qnn.name = "t"} : tensor<?x1x8xf32> -> tensor<?x8x1xf32>
  %s = qnn.constant dense<[-1, 8]> : !s
  %1 = qnn.dynamic_reshape %x, %s : (tensor<?x1x8xf32>, !s) -> tensor<?x8xf32>
  return %0, %1 : tensor<?x8x1xf32>, tensor<?x8xf32>
}

// [2, 3] -> [-5, 3] -> [35, 0] -> [28, 0] -> [-4, 0] -> [-4, 0] -> [-4, 3]
// CHECK-LABEL: @shape_arithmetic
// CHECK-NEXT: %[[C:.+]] = qnn.constant dense<[-4, 3]> : tensor<2xi32>
// CHECK-NEXT: return %[[C]]
func.func @shape_arithmetic(%x: !t) -> tensor<2xi32> {
  %s = qnn.shape_of %x : !t -> !s
  %c = qnn.constant dense<[-7, 0]> : !s
  %0 = qnn.add %s, %c : (!s, !s) -> !s
  %1 = qnn.mul %0, %c : (!s, !s) -> !s
  %2 = qnn.add %1, %c : (!s, !s) -> !s
  %3 = qnn.div %2, %c : (!s, !s) -> !s
  %4 = qnn.min %3, %s : (!s, !s) -> !s
  %5 = qnn.max %4, %0 : (!s, !s) -> !s
  %6 = qnn.cast %5 : !s to tensor<2xi32>
  return %6 : tensor<2xi32>
}

// CHECK-LABEL: @known_entries_of_a_dynamic_shape
// CHECK-DAG: %[[KNOWN:.+]] = qnn.constant dense<[3, 5, 5]>
// CHECK-DAG: %[[OPEN:.+]] = qnn.slice
// CHECK: return %[[KNOWN]], %[[OPEN]]
func.func @known_entries_of_a_dynamic_shape(%x: tensor<?x3x5xf32>) -> (tensor<3xi64>, !s) {
  %s = qnn.shape_of %x : tensor<?x3x5xf32> -> tensor<3xi64>
  %last = qnn.constant dense<-1> : tensor<1xi64>
  %0 = qnn.slice %s axes [0] starts [1] ends [3] : tensor<3xi64> -> !s
  %1 = qnn.gather %s, %last axis 0 : (tensor<3xi64>, tensor<1xi64>) -> tensor<1xi64>
  %2 = qnn.concat %0, %1 axis 0 : (!s, tensor<1xi64>) -> tensor<3xi64>
  %3 = qnn.slice %s axes [0] starts [0] ends [2] : tensor<3xi64> -> !s
  return %2, %3 : tensor<3xi64>, !s
}

// CHECK-LABEL: @small_matrix
// CHECK-NEXT: qnn.constant dense<[5, 3, 1, 6, 4, 2]>
// CHECK-NEXT: return
func.func @small_matrix() -> tensor<6xi64> {
  %c = qnn.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi64>
  %0 = qnn.slice %c axes [0] starts [-1] ends [-99] steps [-1] : tensor<3x2xi64> -> tensor<3x2xi64>
  %1 = qnn.transpose %0 [1, 0] : tensor<3x2xi64> -> tensor<2x3xi64>
  %2 = qnn.reshape %1 : tensor<2x3xi64> -> tensor<6xi64>
  return %2 : tensor<6xi64>
}

// Float arithmetic is left to qopt-fuse-constant, and observing is an effect.
// CHECK-LABEL: @floats
// CHECK: %[[SUM:.+]] = qnn.add
// CHECK: qnn.observe %[[SUM]]
func.func @floats() {
  %c = qnn.constant dense<1.0> : !t
  %y = qnn.add %c, %c : (!t, !t) -> !t
  qnn.observe %y as 0 : !t
  return
}

// The slice's bounds cannot be resolved until the shape's length is inferred.
// CHECK-LABEL: @shape_of_open_length
// CHECK: %[[S:.+]] = qnn.slice
// CHECK: return %[[S]]
func.func @shape_of_open_length(%x: tensor<?x3xf32>) -> tensor<?xi64> {
  %s = qnn.shape_of %x : tensor<?x3xf32> -> tensor<?xi64>
  %0 = qnn.slice %s axes [0] starts [1] ends [2] : tensor<?xi64> -> tensor<?xi64>
  return %0 : tensor<?xi64>
}
