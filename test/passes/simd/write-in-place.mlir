// RUN: qopt %s --qopt-write-in-place | FileCheck %s

!part = memref<4x2xf32>
!slice = memref<4x2xf32, strided<[6, 1], offset: 2>>

// CHECK-LABEL: @concat
// CHECK: %[[SLICE:.+]] = memref.subview %arg1
// CHECK-NEXT: linalg.exp ins(%arg0 : {{.*}}) outs(%[[SLICE]]
// CHECK-NEXT: return
func.func @concat(%x: !part, %y: memref<4x6xf32>) {
  %part = memref.alloc() : !part
  linalg.exp ins(%x : !part) outs(%part : !part)
  %slice = memref.subview %y[0, 2] [4, 2] [1, 1] : memref<4x6xf32> to !slice
  memref.copy %part, %slice : !part to !slice
  return
}

// CHECK-LABEL: @old_values_are_read_meanwhile
// CHECK: memref.copy
func.func @old_values_are_read_meanwhile(%x: !part, %y: memref<4x6xf32>, %z: memref<4x6xf32>) {
  %part = memref.alloc() : !part
  linalg.exp ins(%x : !part) outs(%part : !part)
  linalg.exp ins(%y : memref<4x6xf32>) outs(%z : memref<4x6xf32>)
  %slice = memref.subview %y[0, 2] [4, 2] [1, 1] : memref<4x6xf32> to !slice
  memref.copy %part, %slice : !part to !slice
  return
}

// CHECK-LABEL: @part_changes_later
// CHECK: memref.copy
func.func @part_changes_later(%x: !part, %y: memref<4x6xf32>) {
  %part = memref.alloc() : !part
  linalg.exp ins(%x : !part) outs(%part : !part)
  %slice = memref.subview %y[0, 2] [4, 2] [1, 1] : memref<4x6xf32> to !slice
  memref.copy %part, %slice : !part to !slice
  linalg.log ins(%x : !part) outs(%part : !part)
  return
}
