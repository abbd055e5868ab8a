// RUN: qopt %s | qopt | FileCheck %s
// RUN: qopt %s --emit-bytecode | qopt | FileCheck %s
// RUN: qopt %s --mlir-print-op-generic | qopt | FileCheck %s

!a = tensor<?x!quant.uniform<u8:f32, 0.5:3>>
!b = tensor<?x!quant.uniform<i4<-7:7>:f32, 2.0>>

// Long lists of scales are printed once.
// CHECK: !scales = !quant.uniform<i8:f32:0, {1.000000e+00,

// CHECK-LABEL: @reinterpret
// CHECK: qnn.reinterpret %arg0 : tensor<?xui8> to tensor<?x!quant.uniform<u8:f32, 5.000000e-01:3>>
func.func @reinterpret(%x: tensor<?xui8>) {
  %y = qnn.reinterpret %x : tensor<?xui8> to tensor<?x!quant.uniform<u8:f32, 0.5:3>>
  return
}

// CHECK-LABEL: @constants
// CHECK: qnn.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>{{$}}
// CHECK: qnn.constant dense<2> : tensor<5xi8> as tensor<5x!scales>
// CHECK: qnn.constant dense_resource<weights> : tensor<2xf32>
func.func @constants() {
  %0 = qnn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = qnn.constant dense<2> : tensor<5xi8>
      as tensor<5x!quant.uniform<i8:f32:0, {1.0, 2.0, 3.0, 4.0, 5.0}>>
  %2 = qnn.constant dense_resource<weights> : tensor<2xf32>
  return
}

// CHECK-LABEL: @conversions
// CHECK: %[[A:.+]] = qnn.quantize %{{.+}} : tensor<?xf32> to tensor<?x!quant.uniform<u8:f32, 5.000000e-01:3>>
// CHECK: %[[B:.+]] = qnn.requantize %[[A]] : {{.*}} to tensor<?x!quant.uniform<i4<-7:7>:f32, 2.000000e+00>>
// CHECK: %[[C:.+]] = qnn.dequantize %[[B]] : {{.*}} to tensor<?xf32>
// CHECK: qnn.shape_of %[[B]] : {{.*}} -> tensor<1xi64>
// CHECK: qnn.observe %[[C]] as 7 : tensor<?xf32>
func.func @conversions(%x: tensor<?xf32>) {
  %0 = qnn.quantize %x : tensor<?xf32> to !a
  %1 = qnn.requantize %0 : !a to !b
  %2 = qnn.dequantize %1 : !b to tensor<?xf32>
  %3 = qnn.shape_of %1 : !b -> tensor<1xi64>
  qnn.observe %2 as 7 : tensor<?xf32>
  return
}

// CHECK: weights: "0x040000000000803F00000040"
{-# dialect_resources: { builtin: { weights: "0x040000000000803F00000040" } } #-}
