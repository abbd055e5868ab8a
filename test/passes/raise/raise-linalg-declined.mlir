// RUN: qopt %s --qopt-raise-linalg --verify-diagnostics | FileCheck %s
// RUN: not qopt %s --qopt-raise-linalg=strict 2>&1 | FileCheck %s --check-prefix=STRICT

// STRICT: error: cannot raise 'linalg.matmul', as it has a dynamic shape

// CHECK-LABEL: func.func @dynamic
// CHECK-NEXT:    linalg.matmul
!open = tensor<?x4xf32>
func.func @dynamic(%x: !open, %w: tensor<4x4xf32>) -> !open {
  // expected-warning @+1 {{cannot raise 'linalg.matmul', as it has a dynamic shape}}
  %y = linalg.matmul ins(%x, %w : !open, tensor<4x4xf32>) outs(%x : !open) -> !open
  return %y : !open
}

// CHECK-LABEL: func.func @half
// CHECK-NEXT:    linalg.exp
func.func @half(%x: tensor<4xf16>) -> tensor<4xf16> {
  // expected-remark @+1 {{as its elements are neither f32 nor signless integers}}
  %y = linalg.exp ins(%x : tensor<4xf16>) outs(%x : tensor<4xf16>) -> tensor<4xf16>
  return %y : tensor<4xf16>
}

// Its neighbours are raised all the same.
// CHECK-LABEL: func.func @unknown_scalar
// CHECK-NEXT:    %[[E:.+]] = qnn.exp %arg0
// CHECK-NEXT:    %[[A:.+]] = linalg.map { math.atan } ins(%[[E]]
// CHECK-NEXT:    qnn.abs %[[A]]
!t = tensor<4xf32>
func.func @unknown_scalar(%x: !t) -> !t {
  %e = linalg.exp ins(%x : !t) outs(%x : !t) -> !t
  // expected-remark @+1 {{cannot raise 'linalg.map', as qnn has no form of its 'math.atan'}}
  %a = linalg.map { math.atan } ins(%e : !t) outs(%x : !t)
  %y = linalg.abs ins(%a : !t) outs(%x : !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func.func @product
// CHECK-NEXT:    linalg.reduce
func.func @product(%x: !t, %init: tensor<f32>) -> tensor<f32> {
  // expected-remark @+1 {{as its reduction is not a sum, maximum or minimum of floats}}
  %y = linalg.reduce { arith.mulf } ins(%x : !t) outs(%init : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}

// CHECK-LABEL: func.func @assertion
// CHECK:         cf.assert
func.func @assertion(%x: !t) -> !t {
  // expected-remark @+1 {{as its body has side effects}}
  %y = linalg.map ins(%x : !t) outs(%x : !t) (%in: f32) {
    %isNumber = arith.cmpf ord, %in, %in : f32
    cf.assert %isNumber, "not a number"
    linalg.yield %in : f32
  }
  return %y : !t
}

// CHECK-LABEL: func.func @scatter
// CHECK-NEXT:    tensor.insert_slice
func.func @scatter(%x: tensor<2xf32>, %into: !t) -> !t {
  // expected-remark @+1 {{cannot raise 'tensor.insert_slice', as qnn has no such form of it}}
  %y = tensor.insert_slice %x into %into[0] [2] [2] : tensor<2xf32> into !t
  return %y : !t
}
