// RUN: qopt %s --qopt-quantize | FileCheck %s

!t = tensor<1x2xf32>
!w = tensor<2x2xf32>
!b = tensor<2xf32>

// The input's scale is 127.5 / 255, and each filter's is its largest weight over
// 127. The bias counts in their products.
// CHECK-LABEL: @per_channel
// CHECK: %[[X:.+]] = qnn.quantize %arg0 : {{.*}}<u8:f32, 5.000000e-01:20>>
// CHECK: %[[W:.+]] = qnn.constant dense<{{\[}}[127, -3], [0, -127]]> {{.*}}<i8:f32:0, {2.500000e-01,5.000000e-01}>>
// CHECK: %[[P:.+]] = qnn.dense %[[X]], %[[W]] : {{.*}}<i32:f32:1, {1.250000e-01,2.500000e-01}>>
// CHECK: %[[B:.+]] = qnn.constant dense<[8, -11]> : tensor<2xi32> {{.*}}<i32:f32:0, {1.250000e-01,2.500000e-01}>>
// CHECK: %[[SUM:.+]] = qnn.add %[[P]], %[[B]] {qnn.name = "y"}
// CHECK: %[[Y:.+]] = qnn.dequantize %[[SUM]]
// CHECK: return %[[Y]]
func.func @per_channel(%x: !t {qnn.range = array<f32: -10.0, 117.5>}) -> !t {
  %w = qnn.constant dense<[[31.75, -0.75], [0.0, -63.5]]> : !w
  %b = qnn.constant dense<[1.0, -2.7]> : !b
  %y = qnn.dense %x, %w, %b {qnn.name = "y"} : (!t, !w, !b) -> !t
  return %y : !t
}

// The range is widened to hold 0, and a matmul's filters are its columns.
// CHECK-LABEL: @separate_bias
// CHECK: qnn.quantize %arg0 : {{.*}}<u8:f32, 1.000000e+00>>
// CHECK: qnn.constant dense<{{\[}}[127, 0], [-1, 127]]> {{.*}}<i8:f32:1, {1.000000e+00,2.000000e+00}>>
// CHECK: %[[P:.+]] = qnn.matmul
// CHECK: %[[B:.+]] = qnn.constant dense<[6, 3]> : tensor<2xi32>
// CHECK: qnn.add %[[P]], %[[B]]
func.func @separate_bias(%x: !t {qnn.range = array<f32: 100.0, 255.0>}) -> !t {
  %w = qnn.constant dense<[[127.0, 0.0], [-1.0, 254.0]]> : !w
  %b = qnn.constant dense<6.0> : tensor<f32>
  %p = qnn.matmul %x, %w : (!t, !w) -> !t
  %y = qnn.add %b, %p : (tensor<f32>, !t) -> !t
  return %y : !t
}

// On the scale 0.001 / 127, the first bias would be 1.27e10. That scale rises to
// 100 / (0.001 * 2^30), and the other filter's stays.
// CHECK-LABEL: @bias_guard
// CHECK: qnn.constant dense<{{\[}}[1{{[01]}}, 0], [127, 0]]> {{.*}}<i8:f32:0, {9.3132{{[0-9]*}}E-5,1.000000e+00}>>
// CHECK: qnn.constant dense<[107374{{[0-9][0-9][0-9][0-9]}}, 100000]>
func.func @bias_guard(%x: !t {qnn.range = array<f32: 0.0, 0.255>}) -> !t {
  %w = qnn.constant dense<[[0.001, 0.0], [127.0, 0.0]]> : !w
  %b = qnn.constant dense<100.0> : !b
  %y = qnn.dense %x, %w, %b : (!t, !w, !b) -> !t
  return %y : !t
}

// A zero filter has the scale 2^-31, or what its bias needs: 4 / 2^30.
// CHECK-LABEL: @zero_filters
// CHECK: qnn.constant dense<0> {{.*}}<i8:f32:0, {4.6566{{[0-9]*}}E-10,3.7252{{[0-9]*}}E-9}>>
// CHECK: qnn.constant dense<[0, -107374{{[0-9][0-9][0-9][0-9]}}]>
func.func @zero_filters(%x: !t {qnn.range = array<f32: 0.0, 255.0>}) -> !t {
  %w = qnn.constant dense<0.0> : !w
  %b = qnn.constant dense<[0.0, -4.0]> : !b
  %y = qnn.dense %x, %w, %b : (!t, !w, !b) -> !t
  return %y : !t
}

// CHECK-LABEL: @input_always_zero
// CHECK: qnn.quantize %arg0 : {{.*}}<u8:f32, 1.000000e+00>>
func.func @input_always_zero(%x: !t {qnn.range = array<f32: 0.0, 0.0>}) -> !t {
  %w = qnn.constant dense<1.0> : !w
  %y = qnn.dense %x, %w : (!t, !w) -> !t
  return %y : !t
}
