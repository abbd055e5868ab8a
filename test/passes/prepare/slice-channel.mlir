// RUN: qopt %s --qopt-slice-channel --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,MARKED
// RUN: qopt %s --qopt-slice-channel=step=1 --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,ALL

// The mark wins over the option.
// CHECK-LABEL: @marked
// CHECK-NEXT: %[[X0:.+]] = qnn.slice %arg0 axes [1] starts [0] ends [2] own_scale {qnn.name = "x[0:2]"}
// CHECK-NEXT: %[[W0:.+]] = qnn.slice %arg1 axes [0, 1] starts [0, 0] ends [3, 2]
// CHECK-NEXT: %[[Y0:.+]] = qnn.conv %[[X0]], %[[W0]] pads [1, 1] channels_first :
// CHECK-NEXT: %[[X1:.+]] = qnn.slice %arg0 axes [1] starts [2] ends [4] own_scale {qnn.name = "x[2:4]"}
// CHECK-NEXT: %[[W1:.+]] = qnn.slice %arg1 axes [0, 1] starts [0, 2] ends [3, 4]
// CHECK-NEXT: %[[Y1:.+]] = qnn.conv %[[X1]], %[[W1]] pads [1, 1] channels_first :
// CHECK-NEXT: %[[Y:.+]] = qnn.add %[[Y0]], %[[Y1]] {qnn.name = "y"}
// CHECK-NEXT: return %[[Y]]
func.func @marked(%x: tensor<?x4x5xf32> {qnn.name = "x"}, %w: tensor<3x4x3xf32>)
    -> tensor<?x3x5xf32> {
  %y = qnn.conv %x, %w pads [1, 1] channels_first {qnn.name = "y", qnn.slice_step = 2}
      : (tensor<?x4x5xf32>, tensor<3x4x3xf32>) -> tensor<?x3x5xf32>
  return %y : tensor<?x3x5xf32>
}

!t = tensor<2x2xf32>

// CHECK-LABEL: @unmarked
// MARKED-NEXT: qnn.dense %arg0, %arg0
// ALL-COUNT-2: qnn.dense {{.*}} : (tensor<2x1xf32>, tensor<2x1xf32>)
// ALL-NEXT: qnn.add
// CHECK-NEXT: return
func.func @unmarked(%x: !t) -> !t {
  %y = qnn.dense %x, %x : (!t, !t) -> !t
  return %y : !t
}

!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @refused
// CHECK-NOT: = qnn.slice
// CHECK: return
func.func @refused(%x: !t, %b: tensor<2xf32>, %q: !q, %open: tensor<2x?xf32>) {
  // expected-warning @+1 {{not sliced, as it has a bias; run qopt-separate-bias first}}
  %0 = qnn.dense %x, %x, %b {qnn.slice_step = 1} : (!t, !t, tensor<2xf32>) -> !t
  // expected-warning @+1 {{not sliced, as 3 does not divide its 2 input channels per group}}
  %1 = qnn.dense %x, %x {qnn.slice_step = 3} : (!t, !t) -> !t
  // expected-warning @+1 {{not sliced, as there would be only one part}}
  %2 = qnn.dense %x, %x {qnn.slice_step = 2} : (!t, !t) -> !t
  // expected-warning @+1 {{not sliced, as it is already quantized}}
  %3 = qnn.dense %q, %q {qnn.slice_step = 1} : (!q, !q) -> !q
  // expected-warning @+1 {{not sliced, as its weights have a dynamic shape}}
  %4 = qnn.dense %x, %open {qnn.slice_step = 1} : (!t, tensor<2x?xf32>) -> !t
  // Nobody asked for this one in particular, so it gets no warning.
  %5 = qnn.dense %q, %q : (!q, !q) -> !q
  return
}
