// RUN: qopt %s --qopt-outline-loops --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,THREADS
// RUN: qopt %s --qopt-outline-loops=threads=false --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,SERIAL

!small = memref<4xf32>
!large = memref<512x512xf32>

// CHECK-LABEL: @main
// CHECK: call @[[COPY:.+]](%arg0, %arg1,
// CHECK: call @[[COPY]](%arg1, %arg0,
// THREADS: kernel.launch @[[FILL:.+]](%arg2) over 512
// SERIAL: %[[BEGIN:.+]] = arith.constant 0 : index
// SERIAL: %[[END:.+]] = arith.constant 512 : index
// SERIAL: call @[[FILL:.+]](%arg2, %[[BEGIN]], %[[END]])
// CHECK-NEXT: return
func.func @main(%a: !small, %b: !small, %c: !large, %empty: memref<0xf32>) {
  %one = arith.constant 1.0 : f32
  memref.copy %a, %b : !small to !small
  memref.copy %b, %a : !small to !small
  linalg.fill ins(%one : f32) outs(%c : !large)
  linalg.fill ins(%one : f32) outs(%empty : memref<0xf32>)
  return
}

// CHECK: func.func private @[[COPY]](%arg0: memref<4xf32> {llvm.noalias}, %arg1: memref<4xf32> {llvm.noalias},
// CHECK: scf.for %{{.+}} = %arg2 to %arg3
// CHECK: %[[VALUE:.+]] = memref.load %arg0[
// CHECK: memref.store %[[VALUE]], %arg1[
// CHECK: func.func private @[[FILL]](
// CHECK: scf.for %{{.+}} = %arg1 to %arg2

// -----

// Two threads must not add to one sum, so the short loop is the one to share.
// CHECK-LABEL: @reduction
// THREADS: kernel.launch @{{.+}}(%arg0, %arg1) over 2 {
// CHECK: func.func private
// CHECK: scf.for %{{.+}} = %c0
// CHECK-NEXT: scf.for %{{.+}} = %arg2 to %arg3
func.func @reduction(%x: memref<65536x2xf32>, %y: memref<2xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<65536x2xf32>) outs(%y : memref<2xf32>)
      dimensions = [0]
  return
}

// -----

// Views of one buffer alias, so the task takes the buffer once.
// CHECK-LABEL: @views
// CHECK: func.func private @{{.+}}(%arg0: memref<4xf32> {llvm.noalias}, %arg1: index, %arg2: index)
// CHECK-COUNT-2: memref.subview %arg0
func.func @views(%x: memref<4xf32>) {
  %a = memref.subview %x[0] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1]>>
  %b = memref.subview %x[2] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: 2>>
  memref.copy %a, %b : memref<2xf32, strided<[1]>> to memref<2xf32, strided<[1], offset: 2>>
  return
}

// -----

func.func @variable_scalar(%value: f32, %y: memref<4xf32>) {
  // expected-error @+1 {{'linalg.fill' op uses a scalar that is not a constant}}
  linalg.fill ins(%value : f32) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @dynamic(%x: memref<?xf32>, %y: memref<?xf32>) {
  // expected-error @+1 {{'linalg.copy' op needs buffers of static shape}}
  memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  return
}
