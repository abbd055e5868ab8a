// RUN: qopt %s --qopt-decompose | FileCheck %s

!t = tensor<2x4xf32>
!row = tensor<2x1xf32>
!s = tensor<f32>

// CHECK-LABEL: func.func @layer_norm
// CHECK-SAME:    (%[[X:.+]]: tensor<2x4xf32>, %[[G:.+]]: tensor<4xf32>, %[[B:.+]]: tensor
// CHECK:         %[[S:.+]] = qnn.standardize %[[X]] axes [1] epsilon 2.500000e-01
// CHECK:         %[[M:.+]] = qnn.mul %[[S]], %[[G]]
// CHECK:         qnn.add %[[M]], %[[B]] {qnn.name = "y"}
func.func @layer_norm(%x: !t, %g: tensor<4xf32>, %b: tensor<4xf32>) -> !t {
  %y = qnn.layer_norm %x, %g, %b axis 1 epsilon 0.25 {qnn.name = "y"}
      : (!t, tensor<4xf32>, tensor<4xf32>) -> !t
  return %y : !t
}

// The second divides another tensor by the deviation.
// CHECK-LABEL: func.func @spelled_out
// CHECK-SAME:    (%[[X:.+]]: tensor
// CHECK:         %[[S:.+]] = qnn.standardize %[[X]] axes [1] epsilon 2.500000e-01
// CHECK:         %[[D:.+]] = qnn.div %[[X]]
// CHECK:         return %[[S]], %[[D]]
func.func @spelled_out(%x: !t) -> (!t, !t) {
  %two = qnn.constant dense<2.0> : !s
  %epsilon = qnn.constant dense<0.25> : !s
  %mean = qnn.reduce_mean %x axes [1] : !t -> !row
  %centred = qnn.sub %x, %mean : (!t, !row) -> !t
  %square = qnn.pow %centred, %two : (!t, !s) -> !t
  %variance = qnn.reduce_mean %square axes [1] : !t -> !row
  %sum = qnn.add %variance, %epsilon : (!row, !s) -> !row
  %root = qnn.sqrt %sum : !row
  %y = qnn.div %centred, %root : (!t, !row) -> !t
  %z = qnn.div %x, %root : (!t, !row) -> !t
  return %y, %z : !t, !t
}

// CHECK-LABEL: func.func @leaky_relu
// CHECK-SAME:    (%[[X:.+]]: tensor
// CHECK:         %[[A:.+]] = qnn.constant dense<2.500000e-01>
// CHECK:         %[[N:.+]] = qnn.clip %[[X]] min 0xFFF0000000000000 max 0.0
// CHECK:         %[[M:.+]] = qnn.mul %[[N]], %[[A]]
// CHECK:         %[[P:.+]] = qnn.relu %[[X]]
// CHECK:         qnn.add %[[P]], %[[M]]
func.func @leaky_relu(%x: !t) -> !t {
  %y = qnn.leaky_relu %x {alpha = 0.25 : f32} : !t
  return %y : !t
}

// CHECK-LABEL: func.func @restored
// CHECK-NEXT:    qnn.neg
func.func @restored(%x: !t) -> !t {
  %y = qnn.neg %x {qnn.recipe = {restore = true}} : !t
  return %y : !t
}
