// RUN: qopt %s --qopt-unseal-source --qopt-seal-source -o %t.sealed.mlir

// The record outlasts the passes that these two enclose.
// RUN: qopt %t.sealed.mlir --qopt-unseal-source --qopt-name-tensors --qopt-separate-bias --qopt-seal-source \
// RUN:   | qopt --qopt-unseal-source -o %t.kept.mlir
// RUN: cat %t.sealed.mlir %t.kept.mlir | FileCheck %s --check-prefixes=CHECK,KEPT

// Any other change voids it.
// RUN: sed 's/dense<3/dense<4/' %t.sealed.mlir | qopt --qopt-unseal-source -o %t.edited.mlir
// RUN: cat %t.sealed.mlir %t.edited.mlir | FileCheck %s --check-prefixes=CHECK,VOID
// RUN: qopt %t.sealed.mlir --qopt-separate-bias --qopt-unseal-source -o %t.changed.mlir
// RUN: cat %t.sealed.mlir %t.changed.mlir | FileCheck %s --check-prefixes=CHECK,VOID

// Sealing makes no record of its own.
// RUN: qopt %s --qopt-seal-source | FileCheck %s --check-prefix=NONE

// CHECK:    qopt.source = {hash = "[[HASH:[0-9a-f]+]]", seal = "[[HASH]]"}
// KEPT:     qopt.source = {derivations = {dense = "{{[0-9a-f]+}}"}, hash = "[[HASH]]"}
// VOID-NOT: [[HASH]]
// VOID:     qopt.source = {hash =
// VOID-NOT: [[HASH]]
// NONE-NOT: qopt.source

!t = tensor<1x2xf32>
func.func @main(%x: !t {qnn.name = "x"}) -> !t {
  %w = qnn.constant dense<3.0> : tensor<2x2xf32>
  %b = qnn.constant dense<1.0> : tensor<2xf32>
  %y = qnn.dense %x, %w, %b : (!t, tensor<2x2xf32>, tensor<2xf32>) -> !t
  return %y : !t
}
