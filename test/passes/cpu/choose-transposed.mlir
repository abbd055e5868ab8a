// RUN: qopt %s --qopt-choose-cpu-kernels --qopt-fuse-elementwise | FileCheck %s

// The two transposes cancel.
// CHECK-LABEL: @keys
// CHECK-NOT: tensor<2x8x5xi8>
// CHECK: kernel.matmul {{.*}} {generated, rhs_transposed} : tensor<2x3x8xi8>, tensor<2x5x8xi8>
func.func @keys(%q: tensor<2x3x8xi8>, %k: tensor<5x2x8xi8>, %y: tensor<2x3x5xi32>) -> tensor<2x3x5xi32> {
  %empty = tensor.empty() : tensor<2x8x5xi8>
  %columns = linalg.generic {iterator_types = ["parallel", "parallel", "parallel"],
      indexing_maps = [affine_map<(b, k, n) -> (n, b, k)>, affine_map<(b, k, n) -> (b, k, n)>]}
      ins(%k : tensor<5x2x8xi8>) outs(%empty : tensor<2x8x5xi8>) {
  ^bb0(%in: i8, %out: i8):
    linalg.yield %in : i8
  } -> tensor<2x8x5xi8>
  %0 = kernel.matmul %q, %columns into %y
      : tensor<2x3x8xi8>, tensor<2x8x5xi8>, tensor<2x3x5xi32> -> tensor<2x3x5xi32>
  return %0 : tensor<2x3x5xi32>
}

// CHECK-LABEL: @values
// CHECK: kernel.matmul {{.*}} {generated}
func.func @values(%p: tensor<2x3x8xi8>, %v: tensor<2x8x5xi8>, %y: tensor<2x3x5xi32>) -> tensor<2x3x5xi32> {
  %0 = kernel.matmul %p, %v into %y
      : tensor<2x3x8xi8>, tensor<2x8x5xi8>, tensor<2x3x5xi32> -> tensor<2x3x5xi32>
  return %0 : tensor<2x3x5xi32>
}
