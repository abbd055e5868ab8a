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

// CHECK-LABEL: @large_pad
// CHECK: %[[TOP:.+]] = memref.subview %arg1[0, 0] [1, 256]
// CHECK-NEXT: linalg.fill {{.*}} outs(%[[TOP]]
// CHECK-NEXT: %[[BOTTOM:.+]] = memref.subview %arg1[257, 0] [2, 256]
// CHECK-NEXT: linalg.fill {{.*}} outs(%[[BOTTOM]]
// CHECK-NEXT: linalg.exp
// CHECK-NEXT: return
!inside = memref<256x256xf32, strided<[256, 1], offset: 256>>
func.func @large_pad(%x: memref<256x256xf32>, %y: memref<259x256xf32>) {
  %one = arith.constant 1.0 : f32
  %part = memref.alloc() : memref<256x256xf32>
  linalg.exp ins(%x : memref<256x256xf32>) outs(%part : memref<256x256xf32>)
  linalg.fill ins(%one : f32) outs(%y : memref<259x256xf32>)
  %slice = memref.subview %y[1, 0] [256, 256] [1, 1] : memref<259x256xf32> to !inside
  memref.copy %part, %slice : memref<256x256xf32> to !inside
  return
}
