// RUN: qopt %s --split-input-file --verify-diagnostics | qopt --split-input-file | FileCheck %s

!q = tensor<?x8x5x4xf32>
!k = tensor<?x2x7x4xf32>
!bytes = tensor<?x2x7x3x!quant.uniform<u8:f32, 0.5:3>>

// CHECK-LABEL: @grouped
// CHECK: qnn.attention %arg0, %arg1, %arg2 masks(%arg3) scale 5.0{{.*}} fill -1.0{{.*}} safe {weights_type = {{.*}} -> tensor<?x8x5x3xf32>
func.func @grouped(%q: !q, %k: !k, %v: !bytes, %keep: tensor<5x7xi1>) {
  %y = qnn.attention %q, %k, %v masks(%keep) scale 0.5 fill -1.0e4 safe
      {weights_type = !quant.uniform<u8:f32, 0.00392157>}
      : (!q, !k, !bytes, tensor<5x7xi1>) -> tensor<?x8x5x3xf32>
  return
}

// -----

func.func @depth(%q: tensor<5x4xf32>, %k: tensor<7x3xf32>) {
  // expected-error @+1 {{needs shapes ...xMxD, ...xNxD and ...xNxE, not 5x4, 7x3 and 7x3}}
  %y = qnn.attention %q, %k, %k scale 1.0 : (tensor<5x4xf32>, tensor<7x3xf32>, tensor<7x3xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @groups(%q: tensor<8x5x4xf32>, %k: tensor<3x7x4xf32>) {
  // expected-error @+1 {{has 8 and 3 entries on axis 0}}
  %y = qnn.attention %q, %k, %k scale 1.0 : (tensor<8x5x4xf32>, tensor<3x7x4xf32>, tensor<3x7x4xf32>) -> tensor<8x5x4xf32>
  return
}

// -----

!x = tensor<5x4xf32>
func.func @mask(%x: !x) {
  // expected-error @+1 {{cannot broadcast a mask of shape 5x4 to scores of shape 5x5}}
  %y = qnn.attention %x, %x, %x masks(%x) scale 1.0 : (!x, !x, !x, !x) -> !x
  return
}

// -----

!x = tensor<5x4x!quant.uniform<i8:f32, 0.5>>
func.func @weights(%x: !x) {
  // expected-error @+1 {{a 'weights_type' that holds 0 and 1}}
  %y = qnn.attention %x, %x, %x scale 1.0 {weights_type = !quant.uniform<u8:f32, 0.001>}
      : (!x, !x, !x) -> tensor<5x4xf32>
  return
}
