// RUN: qopt %s --qopt-fuse-constant | FileCheck %s

!t = tensor<2xf32>

// CHECK-LABEL: @cascades
// CHECK-NEXT: %[[C:.+]] = qnn.constant dense<[6.000000e+00, 1.200000e+01]>
// CHECK-NEXT: %[[Y:.+]] = qnn.mul %arg0, %[[C]]
// CHECK-NEXT: return %[[Y]]
func.func @cascades(%x: !t) -> !t {
  %c = qnn.constant dense<[4.0, 9.0]> : !t
  %0 = qnn.sqrt %c : !t
  %1 = qnn.add %0, %c : (!t, !t) -> !t
  %2 = qnn.mul %x, %1 : (!t, !t) -> !t
  return %2 : !t
}

// Ties go to even, and 255 is stored as -1.
// CHECK-LABEL: @quantizes
// CHECK-NEXT: qnn.constant dense<[10, 12, 0, -1, 0]> : tensor<5xi8> as tensor<5x!quant.uniform<u8
// CHECK-NEXT: return
func.func @quantizes() -> tensor<5x!quant.uniform<u8:f32, 2.0:10>> {
  %c = qnn.constant dense<[1.0, 3.0, -99.0, 999.0, 0x7FC00000]> : tensor<5xf32>
  %q = qnn.quantize %c : tensor<5xf32> to tensor<5x!quant.uniform<u8:f32, 2.0:10>>
  return %q : tensor<5x!quant.uniform<u8:f32, 2.0:10>>
}

// The last two would trap in the processor.
// CHECK-LABEL: @divides
// CHECK-DAG: qnn.constant dense<[-3, 0, -2147483648]>
// CHECK-DAG: qnn.constant dense<[true, false, true]>
func.func @divides() -> (tensor<3xi32>, tensor<3xi1>) {
  %a = qnn.constant dense<[-7, 1, -2147483648]> : tensor<3xi32>
  %b = qnn.constant dense<[2, 0, -1]> : tensor<3xi32>
  %0 = qnn.div %a, %b : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  %1 = qnn.cast %0 : tensor<3xi32> to tensor<3xi1>
  return %0, %1 : tensor<3xi32>, tensor<3xi1>
}

// CHECK-LABEL: @large_results_are_resources
// CHECK-NEXT: qnn.constant dense_resource<{{.+}}> : tensor<100xf32>
// CHECK-NEXT: return
func.func @large_results_are_resources() -> tensor<100xf32> {
  %c = qnn.constant dense<1.0> : !t
  %y = qnn.pad %c low [0] high [98] fill 2.0 : !t -> tensor<100xf32>
  return %y : tensor<100xf32>
}

// CHECK-LABEL: @depends_on_the_input
// CHECK-NEXT: %[[C:.+]] = qnn.constant
// CHECK-NEXT: %[[A:.+]] = qnn.add %arg0, %[[C]]
// CHECK-NEXT: qnn.add %[[A]], %[[C]]
func.func @depends_on_the_input(%x: !t) -> !t {
  %c = qnn.constant dense<1.0> : !t
  %0 = qnn.add %x, %c : (!t, !t) -> !t
  %1 = qnn.add %0, %c : (!t, !t) -> !t
  return %1 : !t
}

// CHECK: func.func private @declaration
func.func private @declaration(!t)
