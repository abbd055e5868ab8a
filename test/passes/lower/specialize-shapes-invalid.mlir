// RUN: not qopt %s --qopt-specialize-shapes=shapes=1xtwo 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: not qopt %s --qopt-specialize-shapes=shapes=4x2,scalar 2>&1 | FileCheck %s --check-prefix=INPUTS
// RUN: not qopt %s --qopt-specialize-shapes=shapes=4x3 2>&1 | FileCheck %s --check-prefix=SIZE
// RUN: not qopt %s --qopt-specialize-shapes=shapes=4x2x1 2>&1 | FileCheck %s --check-prefix=RANK
// RUN: not qopt %s --qopt-specialize-shapes=shapes=3x2 2>&1 | FileCheck %s --check-prefix=OP

// SYNTAX: error: '1xtwo' is not a shape such as 1x3x224x224
// INPUTS: error: got 2 shapes for 1 inputs
// SIZE: error: input 'x' has shape ?x2 and cannot take 4x3
// RANK: error: input 'x' has shape ?x2 and cannot take 4x2x1
// OP: error: 'qnn.reshape' op cannot reshape 3x2 to ?x4
func.func @main(%x: tensor<?x2xf32> {qnn.name = "x"}) -> tensor<?x4xf32> {
  %y = qnn.reshape %x : tensor<?x2xf32> -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
