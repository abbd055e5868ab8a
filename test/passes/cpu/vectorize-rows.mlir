// RUN: qopt %s --qopt-vectorize-rows=isa=avx2 | FileCheck %s
// RUN: not qopt %s --qopt-vectorize-rows=isa=mmx 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown isa 'mmx'

!rows = memref<6x20xf32>

// CHECK-LABEL: @fused
// CHECK-NOT: linalg.
// CHECK: call @[[TASK:.+]](%arg0, %arg1, {{.*}}kernel.implementation = "2 fused rows avx2"
func.func @fused(%x: !rows, %y: memref<6xf32>) {
  %powers = memref.alloc() : !rows
  linalg.exp ins(%x : !rows) outs(%powers : !rows)
  linalg.reduce { arith.maximumf } ins(%powers : !rows) outs(%y : memref<6xf32>) dimensions = [1]
  return
}

// Vectors would add in another order.
// CHECK-LABEL: @ordered_sum
// CHECK-NEXT: linalg.reduce
func.func @ordered_sum(%x: !rows, %y: memref<6xf32>) {
  linalg.reduce { arith.addf } ins(%x : !rows) outs(%y : memref<6xf32>) dimensions = [1]
  return
}

// CHECK: func.func private @[[TASK]](
// CHECK: memref.alloca() {{.*}} : memref<20xf32>
// CHECK: math.exp %{{.+}} : vector<8xf32>
// CHECK: math.exp %{{.+}} : vector<4xf32>
