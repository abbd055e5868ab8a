// RUN: qopt %s --qopt-open-shapes=shapes=2x8,2x8 | FileCheck %s
// RUN: qopt %s --qopt-open-shapes="shapes=2x8,2x8 least=1x2,1x2" | FileCheck %s --check-prefix=RANGES
// RUN: qopt %s --qopt-open-shapes=shapes=2x1,2x8 | FileCheck %s --check-prefix=BROADCAST
// RUN: not qopt %s --qopt-open-shapes="shapes=2x8,2x8 least=1x0,1x0" 2>&1 | FileCheck %s --check-prefix=CHOICE
// RUN: not qopt %s --qopt-open-shapes=shapes=2x?,2x8 2>&1 | FileCheck %s --check-prefix=EXAMPLE

// CHECK: qnn.input_sizes = ["n0", "d1", "n0", "d1"]
// CHECK-SAME: axis 1 of input '1' must equal axis 1 of input '0'
// CHECK-SAME: qnn.result_sizes = ["n0", "(d1/2)+d1"]
// CHECK: qnn.add {{.*}}qnn.sizes = ["n0", "d1"]
// CHECK: qnn.slice {{.*}}qnn.amounts = ["0", "1"]

// RANGES: axis 1 of input '0' must be from 2 to 8
// BROADCAST: qnn.input_sizes = ["n0", "1", "n0", "d3"]
// CHOICE: needs other code at the lower ends of the ranges
// EXAMPLE: '2x?' is not a shape
!t = tensor<?x?xf32>
func.func @f(%x: !t, %y: !t) -> !t {
  %sum = qnn.add %x, %y : (!t, !t) -> !t
  %odd = qnn.slice %sum axes [1] starts [1] ends [9223372036854775807] steps [2] : !t -> !t
  %both = qnn.concat %sum, %odd axis 1 : (!t, !t) -> !t
  return %both : !t
}
