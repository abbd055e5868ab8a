// RUN: qopt %s --qopt-open-shapes=shapes=2x8 --qopt-lower-to-linalg --qopt-bufferize --cse --canonicalize \
// RUN:   --qopt-outline-loops --qopt-lower-sizes | FileCheck %s --implicit-check-not=kernel.size --implicit-check-not=memref.alloc
// RUN: not qopt %s --qopt-open-shapes=shapes=2x8 --qopt-lower-sizes 2>&1 | FileCheck %s --check-prefix=EARLY

// The input, the output, the list of sizes and the arena.
// CHECK: func.func @f(%{{.*}}: memref<0xf32>, %{{.*}}: memref<0xf32>, %[[LIST:.*]]: memref<0xi64>, %[[ARENA:.*]]: memref<0xi8>)
// CHECK: memref.load %[[LIST]]
// CHECK: memref.view %[[ARENA]]
// CHECK: llvm.mlir.global external constant @f_sizes

// EARLY: needs qopt-open-shapes and qopt-bufferize first
!t = tensor<?x?xf32>
func.func @f(%x: !t) -> !t {
  %positive = qnn.relu %x : !t
  %y = qnn.transpose %positive [1, 0] : !t -> !t
  return %y : !t
}
