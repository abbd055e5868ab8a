// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

// CHECK-LABEL: @top_k
// CHECK:      %[[K:.+]] = qnn.constant
// CHECK-NEXT: %[[V:.+]], %[[I:.+]] = qnn.top_k %arg0, %[[K]] axis 1 smallest
// CHECK-SAME:   {qnn.further_results = [{qnn.name = "where"}], qnn.name = "what"}
// CHECK-NEXT: return %[[V]], %[[I]]
func.func @top_k(%x: tensor<?x9xf32>) -> (tensor<?x3xf32>, tensor<?x3xi64>) {
  %k = qnn.constant dense<3> : tensor<1xi64>
  %values, %indices = qnn.top_k %x, %k axis 1 smallest
      {qnn.name = "what", qnn.further_results = [{qnn.name = "where"}]}
      : (tensor<?x9xf32>, tensor<1xi64>) -> (tensor<?x3xf32>, tensor<?x3xi64>)
  return %values, %indices : tensor<?x3xf32>, tensor<?x3xi64>
}
