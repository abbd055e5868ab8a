// RUN: qopt %s --qopt-quantize=scheme=mxnet | FileCheck %s --check-prefix=MXNET
// RUN: qopt %s --qopt-int8=scheme=symmetric | FileCheck %s --check-prefix=SYMMETRIC

!t = tensor<1x1xf32>

// 6 / 255.5 and 2 / 127.5; then 6 / 127 and 2 / 127.
// MXNET-LABEL: @activations
// MXNET-DAG: qnn.quantize %arg0 {{.*}}<u8:f32, 0.023483{{[0-9]+}}>>
// MXNET-DAG: qnn.quantize %arg1 {{.*}}<i8:f32, 0.015686{{[0-9]+}}>>
// SYMMETRIC-LABEL: @activations
// SYMMETRIC-DAG: qnn.quantize %arg0 {{.*}}<i8:f32, 0.047244{{[0-9]+}}>>
// SYMMETRIC-DAG: qnn.quantize %arg1 {{.*}}<i8:f32, 0.015748{{[0-9]+}}>>
func.func @activations(%x: !t {qnn.range = array<f32: 0.0, 6.0>},
                       %y: !t {qnn.range = array<f32: -2.0, 1.0>}) -> !t {
  %0 = qnn.matmul %x, %y : (!t, !t) -> !t
  return %0 : !t
}

// With an input step of 0.001, the bias raises the weights' from 7.84e-6.
// MXNET-LABEL: @bias_guard
// MXNET: qnn.constant {{.*}}<i8:f32:0, {9.3132{{[0-9]+}}E-5}>>
func.func @bias_guard(%x: !t {qnn.range = array<f32: 0.0, 0.2555>}) -> !t {
  %w = qnn.constant dense<0.001> : !t
  %b = qnn.constant dense<100.0> : tensor<1xf32>
  %0 = qnn.dense %x, %w, %b : (!t, !t, tensor<1xf32>) -> !t
  return %0 : !t
}
