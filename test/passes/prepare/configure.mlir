// RUN: split-file %s %t
// RUN: qopt %t/model.mlir --qopt-configure="config=%t/config.toml weight-bits=6" | FileCheck %s
// RUN: not qopt %t/model.mlir --qopt-configure=weight-bits=9 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: 'weight_bits' must be an integer from 2 to 8

//--- config.toml
weight_bits = 7
ties = "away"

[[rules]]
names = ["layer"]
activation_bits = 4
granularity = "tensor"

//--- model.mlir
!t = tensor<2x2xf32>

// A layer's keys reach its bias; a tensor's reach all that share its scale.
// CHECK:      func.func @main(%arg0: tensor<2x2xf32>)
// CHECK-SAME:   qnn.recipe = {ties = "away", weight_bits = 6 : i64}
// CHECK:      qnn.dense {{.*}} {qnn.recipe = {activation_bits = 4 : i64, granularity = "tensor"}}
// CHECK-NEXT: qnn.add {{.*}} qnn.recipe = {activation_bits = 4 : i64, granularity = "tensor"}}
// CHECK-NEXT: qnn.relu {{.*}} {qnn.recipe = {activation_bits = 4 : i64}}
// CHECK-NEXT: qnn.tanh %{{[0-9]+}} :
func.func @main(%x: !t) -> !t {
  %w = qnn.constant dense<1.0> : !t
  %b = qnn.constant dense<1.0> : tensor<2xf32>
  %0 = qnn.dense %x, %w : (!t, !t) -> !t
  %1 = qnn.add %0, %b {qnn.name = "layer"} : (!t, tensor<2xf32>) -> !t
  %2 = qnn.relu %1 : !t
  %3 = qnn.tanh %2 : !t
  return %3 : !t
}
