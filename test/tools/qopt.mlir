// RUN: qopt %s -o %t.mlir
// RUN: not qopt %s --qopt-lower-to-linalg -o %t.mlir 2>&1 | FileCheck %s --check-prefix=PASS
// RUN: FileCheck %s --check-prefix=KEPT < %t.mlir

// RUN: rm -f %t.new
// RUN: not qopt %t.absent -o %t.new 2>&1 | FileCheck %s --check-prefix=ABSENT
// RUN: not test -e %t.new

// A failed run leaves the old output as it was.
// PASS: error: 'qnn.relu' op has the dynamic shape
// KEPT: qnn.relu
// ABSENT: qopt: error: cannot open input file '{{.+}}.absent'
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = qnn.relu %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
