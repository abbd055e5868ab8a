// RUN: qopt %s --qopt-insert-clip | FileCheck %s --check-prefixes=CHECK,TIGHT --implicit-check-not=qnn.clip
// RUN: qopt %s --qopt-insert-clip --qopt-insert-clip | FileCheck %s --check-prefixes=CHECK,TIGHT --implicit-check-not=qnn.clip
// RUN: qopt %s --qopt-insert-clip=overflow-only | FileCheck %s --implicit-check-not=qnn.clip

!x = tensor<2x!quant.uniform<u8:f32, 1.0>>
!w = tensor<2x2x!quant.uniform<i8:f32, 1.0>>
!acc = tensor<2x!quant.uniform<i32:f32, 1.0>>

// CHECK-LABEL: @tight
func.func @tight(%x: !x, %unknown: !w) -> !acc {
  %w = qnn.constant dense<[[1, 1], [0, -1]]> : tensor<2x2xi8> as !w

  // These weights keep the sums within [-255, 510].
  // TIGHT: %[[A:.+]] = qnn.dense {{[^{]*}}{{$}}
  // TIGHT-NEXT: qnn.clip %[[A]] min -1.270000e+02 max 1.270000e+02 {qnn.name = "a", qnn.range
  %0 = qnn.dense %x, %w {qnn.name = "a", qnn.range = array<f32: -1.0, 127.0>} : (!x, !w) -> !acc

  // TIGHT-NEXT: %[[B:.+]] = qnn.dense
  // TIGHT-NEXT: qnn.clip %[[B]] min -2.550000e+02 max 2.550000e+02
  %1 = qnn.dense %x, %w {qnn.range = array<f32: -127.01, 0.0>} : (!x, !w) -> !acc

  // A bound of 511 matters only if the weights could be larger.
  // TIGHT-NEXT: qnn.dense
  // TIGHT-NEXT: %[[C:.+]] = qnn.dense %arg0, %arg1
  // TIGHT-NEXT: %[[Y:.+]] = qnn.clip %[[C]] min -5.110000e+02 max 5.110000e+02
  // TIGHT-NEXT: return %[[Y]]
  %2 = qnn.dense %x, %w {qnn.range = array<f32: 0.0, 256.0>} : (!x, !w) -> !acc
  %3 = qnn.dense %x, %unknown {qnn.range = array<f32: 0.0, 256.0>} : (!x, !w) -> !acc
  return %3 : !acc
}

// CHECK-LABEL: @each_gets_half
// CHECK-DAG: %[[A:.+]] = qnn.clip %arg0 min 0xC1CFFFFFFF800000 max 0x41CFFFFFFF800000
// CHECK-DAG: %[[B:.+]] = qnn.clip %arg1 min 0xC1CFFFFFFF800000 max 0x41CFFFFFFF800000
// CHECK: qnn.sub %[[A]], %[[B]]
func.func @each_gets_half(%a: !acc, %b: !acc) -> !acc {
  %y = qnn.sub %a, %b : (!acc, !acc) -> !acc
  return %y : !acc
}

// 2^31 - 1 - 483647
// CHECK-LABEL: @one_gets_the_rest
// CHECK: %[[A:.+]] = qnn.clip %arg0 min -2.147000e+09 max 2.147000e+09
// CHECK: %[[B:.+]] = qnn.constant
// CHECK: qnn.add %[[A]], %[[B]]
func.func @one_gets_the_rest(%a: !acc) -> !acc {
  %b = qnn.constant dense<[483647, -5]> : tensor<2xi32> as !acc
  %y = qnn.add %a, %b : (!acc, !acc) -> !acc
  return %y : !acc
}

// CHECK-LABEL: @idle
// CHECK-NEXT: %[[WIDE:.+]] = qnn.requantize %arg0
// CHECK-NEXT: %[[SUM:.+]] = qnn.add %[[WIDE]], %[[WIDE]]
// CHECK-NEXT: return %[[SUM]]
func.func @idle(%x: !x) -> !acc {
  %0 = qnn.relu %x : !x
  %1 = qnn.requantize %0 : !x to !acc
  %2 = qnn.add %1, %1 : (!acc, !acc) -> !acc
  %3 = qnn.clip %2 min 0.0 max 510.0 : !acc
  return %3 : !acc
}

// CHECK-LABEL: @needed
// CHECK-NEXT: qnn.clip %arg0
// CHECK-NEXT: qnn.relu %arg1
// CHECK-NEXT: qnn.relu %arg2
func.func @needed(%x: !x, %signed: !w, %float: tensor<2xf32>) {
  %0 = qnn.clip %x min 0.0 max 254.0 {qnn.range = array<f32: 0.0, 1.0>} : !x
  %1 = qnn.relu %signed : !w
  %2 = qnn.relu %float : tensor<2xf32>
  return
}

// CHECK-LABEL: @idle_with_a_range
// CHECK-NEXT: %[[WIDE:.+]] = qnn.requantize %arg0
// TIGHT-NEXT: qnn.clip %[[WIDE]] min -7.000000e+00 max 7.000000e+00
// CHECK-NEXT: return
func.func @idle_with_a_range(%x: !x) -> !acc {
  %0 = qnn.requantize %x : !x to !acc
  %1 = qnn.relu %0 {qnn.range = array<f32: 0.0, 5.0>} : !acc
  return %1 : !acc
}
