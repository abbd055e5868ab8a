// RUN: qopt %s --qopt-outline-loops | FileCheck %s

// CHECK: #llvm.loop_unroll<disable = true>
func.func @main(%a: memref<8xf32>, %b: memref<8xf32>,
                %c: memref<1000000xf32>, %d: memref<1000000xf32>) {
  memref.copy %a, %b : memref<8xf32> to memref<8xf32>
  memref.copy %c, %d : memref<1000000xf32> to memref<1000000xf32>
  return
}

// CHECK:     func.func private @{{.+}}(%{{.+}}: memref<8xf32>
// CHECK:       loop_annotation
// CHECK:     func.func private @{{.+}}(%{{.+}}: memref<1000000xf32>
// CHECK-NOT:   loop_annotation
