// RUN: qopt %s --qopt-lower-to-linalg --qopt-fuse-elementwise | FileCheck %s --implicit-check-not=linalg.generic

!v = tensor<4xf32>
!m = tensor<3x4xf32>

// CHECK-LABEL: @chain
// CHECK: linalg.generic
// CHECK: %[[EXP:.+]] = math.exp
// CHECK-NEXT: %[[SUM:.+]] = arith.addf %[[EXP]]
// CHECK-NEXT: math.tanh %[[SUM]]
func.func @chain(%x: !m, %v: !v) -> !m {
  %0 = qnn.exp %x : !m
  %1 = qnn.add %0, %v : (!m, !v) -> !m
  %2 = qnn.tanh %1 : !m
  return %2 : !m
}

// Fusing would compute each exponential once per row.
// CHECK-LABEL: @broadcast_producer
// CHECK: %[[EXP:.+]] = linalg.generic {{.*}} ins(%arg1
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[EXP]]
func.func @broadcast_producer(%x: !m, %v: !v) -> !m {
  %0 = qnn.exp %v : !v
  %1 = qnn.add %x, %0 : (!m, !v) -> !m
  return %1 : !m
}

// CHECK-LABEL: @shared_producer
// CHECK: %[[EXP:.+]] = linalg.generic {{.*}} ins(%arg0
// CHECK-COUNT-2: linalg.generic {{.*}} ins(%[[EXP]]
func.func @shared_producer(%x: !v) -> (!v, !v) {
  %0 = qnn.exp %x : !v
  %1 = qnn.tanh %0 : !v
  %2 = qnn.sqrt %0 : !v
  return %1, %2 : !v, !v
}

// CHECK-LABEL: @pad
// CHECK: %[[FILLED:.+]] = linalg.fill
// CHECK: tensor.insert_slice %arg0 into %[[FILLED]][1] [4] [1]
func.func @pad(%x: !v) -> tensor<7xf32> {
  %y = qnn.pad %x low [1] high [2] fill 9.0 : !v -> tensor<7xf32>
  return %y : tensor<7xf32>
}
