// RUN: qopt %s --split-input-file --verify-diagnostics | FileCheck %s
// RUN: qopt %s --split-input-file --verify-diagnostics --mlir-print-op-generic \
// RUN:   | FileCheck %s --check-prefix=BYTES

// The first value is in the low half of a byte. Few values are printed as such.
// CHECK-LABEL: func.func @short
// CHECK: qnn.constant dense<[1, -1, -8]> : tensor<3xi8> as
// CHECK: qnn.constant dense<[1, 15, 8]> : tensor<3xi8> as
func.func @short() {
  %0 = qnn.constant packed<"0xF108"> : tensor<3x!quant.uniform<i4:f32, 0.5>>
  %1 = qnn.constant packed<"0xF108"> : tensor<3x!quant.uniform<u4:f32, 0.5>>
  return
}

// -----

// CHECK-LABEL: func.func @long
// CHECK: packed<"0x{{(F1)+}}07"> : tensor<65x!quant.uniform<i8<-7:7>:f32, 5.000000e-01>>
// CHECK: qnn.constant dense<3> : tensor<65xi8> as
// BYTES: "0x{{[0-9]+(01FF)+}}07"
func.func @long() {
  %0 = qnn.constant packed<"0xF1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F1F107">
      : tensor<65x!quant.uniform<i8<-7:7>:f32, 0.5>>
  %1 = qnn.constant dense<3> : tensor<65xi8> as tensor<65x!quant.uniform<i4:f32, 0.5>>
  return
}

// -----

// expected-error @+1 {{has 1 bytes, expected 2}}
%0 = qnn.constant packed<"0xF1"> : tensor<3x!quant.uniform<i4:f32, 0.5>>

// -----

// expected-error @+1 {{two hexadecimal digits for each byte}}
%0 = qnn.constant packed<"0xG1"> : tensor<2x!quant.uniform<i4:f32, 0.5>>

// -----

// expected-error @+1 {{a value outside the range of its type}}
%0 = qnn.constant packed<"0x21"> : tensor<2x!quant.uniform<i2:f32, 0.5>>

// -----

// expected-error @+1 {{a quantized type whose range fits 4 bits}}
%0 = qnn.constant packed<"0x21"> : tensor<2x!quant.uniform<i5:f32, 0.5>>

// -----

// expected-error @+1 {{needs a static shape}}
%0 = qnn.constant packed<"0x21"> : tensor<?x!quant.uniform<i4:f32, 0.5>>
