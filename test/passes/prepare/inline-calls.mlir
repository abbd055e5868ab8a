// RUN: qopt %s --qopt-inline-calls --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-NOT: func.func private
func.func private @inner(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = qnn.relu %x {qnn.name = "y"} : tensor<4xf32>
  return %y : tensor<4xf32>
}

func.func private @block(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = call @inner(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = qnn.tanh %0 : tensor<4xf32>
  return %1, %x : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: func.func @main
// CHECK-SAME:    (%[[X:.+]]: tensor
// CHECK-NEXT:    %[[A:.+]] = qnn.relu %[[X]] {qnn.name = "block/inner/y"}
// CHECK-NEXT:    %[[B:.+]] = qnn.tanh %[[A]] {qnn.name = "block/tanh"}
// CHECK-NEXT:    %[[C:.+]] = qnn.relu %[[B]] {qnn.name = "block_1/inner/y"}
// CHECK-NEXT:    qnn.tanh %[[C]] {qnn.name = "block_1/tanh"}
// CHECK-NEXT:    %[[D:.+]] = qnn.relu %[[B]] {qnn.name = "last/y_1"}
// CHECK-NEXT:    qnn.neg %[[D]] {qnn.name = "last/y"}
func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0:2 = call @block(%x) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  %1:2 = call @block(%0#0) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  %2 = call @inner(%1#1) {qnn.name = "last"} : (tensor<4xf32>) -> tensor<4xf32>
  %3 = qnn.neg %2 {qnn.name = "last/y"} : tensor<4xf32>
  return %1#0, %3 : tensor<4xf32>, tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @calls_a_declaration
// CHECK-NEXT:    call @print
func.func private @print(tensor<4xf32>)
func.func @calls_a_declaration(%x: tensor<4xf32>) {
  call @print(%x) : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @again() {
  // expected-error @+1 {{functions form a cycle}}
  call @again() : () -> ()
  return
}

// -----

// expected-error @+1 {{cannot have its own 'qnn.recipe'}}
func.func private @narrow() attributes {qnn.recipe = {weight_bits = 4}} {
  return
}
func.func @main() {
  call @narrow() : () -> ()
  return
}
