// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!t = tensor<?x4xf32>

// CHECK-LABEL: @reductions
func.func @reductions(%x: !t) {
  // CHECK-NEXT: qnn.reduce_sum %arg0 axes [0] :
  %0 = qnn.reduce_sum %x axes [0] : !t -> tensor<1x4xf32>
  // CHECK-NEXT: qnn.reduce_mean %arg0 axes [1] :
  %1 = qnn.reduce_mean %x axes [1] : !t -> tensor<?x1xf32>
  // CHECK-NEXT: qnn.reduce_max %arg0 axes [0, 1] :
  %2 = qnn.reduce_max %x axes [0, 1] : !t -> tensor<1x1xf32>
  // CHECK-NEXT: qnn.reduce_min %arg0 axes [] :
  %3 = qnn.reduce_min %x axes [] : !t -> !t
  // CHECK-NEXT: qnn.arg_max %arg0 axis 1 last :
  %4 = qnn.arg_max %x axis 1 last : !t -> tensor<?x1xi64>
  // CHECK-NEXT: qnn.cum_sum %arg0 axis 0 exclusive reverse :
  %5 = qnn.cum_sum %x axis 0 exclusive reverse : !t
  return
}
