// RUN: qopt %s --qopt-expand-scalars | FileCheck %s --implicit-check-not=kernel.

// The zero point is added after rounding, or an odd one would move the ties.
// CHECK-LABEL: @quantize
// CHECK: %[[STEPS:.+]] = arith.divf %arg0, %arg1
// CHECK-DAG: %[[ROUNDED:.+]] = math.roundeven %[[STEPS]]
// CHECK-DAG: %[[ZERO:.+]] = arith.sitofp %arg2
// CHECK: %[[SHIFTED:.+]] = arith.addf %[[ROUNDED]], %[[ZERO]]
// CHECK: %[[MIN:.+]] = arith.constant 0.000000e+00
// CHECK: %[[ABOVE:.+]] = arith.cmpf ogt, %[[SHIFTED]], %[[MIN]]
// CHECK: %[[RAISED:.+]] = arith.select %[[ABOVE]], %[[SHIFTED]], %[[MIN]]
// CHECK: %[[MAX:.+]] = arith.constant 2.550000e+02
// CHECK: %[[CLAMPED:.+]] = arith.select %{{.+}}, %[[RAISED]], %[[MAX]]
// CHECK: %[[WIDE:.+]] = arith.fptosi %[[CLAMPED]] : f32 to i32
// CHECK: arith.trunci %[[WIDE]] : i32 to i8
func.func @quantize(%x: f32, %scale: f32, %zero: i32) -> i8 {
  %y = kernel.quantize %x, %scale, %zero within [0, 255] : i8
  return %y : i8
}

// CHECK-LABEL: @dequantize
// CHECK: %[[WIDE:.+]] = arith.extui %arg0
// CHECK: %[[CENTRED:.+]] = arith.subi %[[WIDE]], %arg1
// CHECK: %[[REAL:.+]] = arith.sitofp %[[CENTRED]]
// CHECK: arith.mulf %[[REAL]], %arg2
func.func @dequantize(%x: i8, %zero: i32, %scale: f32) -> f32 {
  %y = kernel.dequantize unsigned %x, %zero, %scale : i8
  return %y : f32
}

// The float nearest to 2^31 - 1 is too large to convert, so take the one below.
// CHECK-LABEL: @requantize
// CHECK: arith.extsi %arg0
// CHECK: %[[PRODUCT:.+]] = arith.mulf %{{.+}}, %arg2
// CHECK: math.roundeven %[[PRODUCT]]
// CHECK: arith.constant 2.14748352E+9
// CHECK: %[[Y:.+]] = arith.fptosi
// CHECK-NEXT: return %[[Y]]
func.func @requantize(%x: i8, %zero: i32, %multiplier: f32) -> i32 {
  %y = kernel.requantize %x, %zero, %multiplier, %zero within [-2147483648, 2147483647] : i8 to i32
  return %y : i32
}

// The op on tensors is for qopt-lower-to-linalg.
// CHECK-LABEL: @tensors
// CHECK-NEXT: %[[Y:.+]] = qnn.quantize %arg0
// CHECK-NEXT: return %[[Y]]
func.func @tensors(%x: tensor<2xf32>) -> tensor<2x!quant.uniform<u8:f32, 0.5>> {
  %y = qnn.quantize %x : tensor<2xf32> to tensor<2x!quant.uniform<u8:f32, 0.5>>
  return %y : tensor<2x!quant.uniform<u8:f32, 0.5>>
}
