// RUN: qopt %s --qopt-freeze-fake-quant | FileCheck %s --implicit-check-not=qnn.fake_quant

!t = tensor<2x2xf32>
!c = tensor<2x1xf32>
!v = tensor<2xf32>
!n = tensor<f32>

// CHECK-LABEL: @layer
// CHECK-DAG: %[[W:.+]] = qnn.constant dense<{{\[}}[2, -7], [1, 3]]> {{.*}}<i4<-7:7>:f32:0, {5.000000e-01,1.000000e+00}>
// CHECK-DAG: %[[B:.+]] = qnn.constant dense<[8, -4]> {{.*}}<i32:f32:0, {1.250000e-01,2.500000e-01}>
// CHECK-DAG: %[[X:.+]] = qnn.quantize %arg0 {{.*}}<u4:f32, 2.500000e-01:3>
// CHECK-DAG: %[[PRODUCT:.+]] = qnn.dense %[[X]], %[[W]]
// CHECK: %[[BIASED:.+]] = qnn.add %[[PRODUCT]], %[[B]]
// CHECK: %[[SUM:.+]] = qnn.add %[[BIASED]], %[[X]] {{.*}} -> {{.*}}<i8:f32, 2.500000e-01:3>
// CHECK: %[[Y:.+]] = qnn.relu %[[SUM]]
// CHECK: qnn.dequantize %[[Y]]
func.func @layer(%input: !t) -> !t {
  %zero = qnn.constant dense<0.0> : !n
  %three = qnn.constant dense<3.0> : !n
  %step = qnn.variable "step" dense<-0.25> : !n
  %scale = qnn.abs %step : !n
  %x = qnn.fake_quant %input, %scale, %three bits 4 unsigned lsq : (!t, !n, !n) -> !t
  %shadows = qnn.variable "w" dense<[[1.1, -9.0], [0.6, 3.2]]> : !t
  %scales = qnn.constant dense<[[0.6], [0.8]]> : !c
  %w = qnn.fake_quant %shadows, %scales, %zero bits 4 narrow tqt power_of_two : (!t, !c, !n) -> !t
  %b = qnn.variable "b" dense<[1.01, -0.9]> : !v
  %0 = qnn.dense %x, %w, %b : (!t, !t, !v) -> !t
  %1 = qnn.add %0, %x : (!t, !t) -> !t
  %2 = qnn.relu %1 : !t
  %y = qnn.fake_quant %2, %scale, %three bits 8 signed lsq : (!t, !n, !n) -> !t
  return %y : !t
}

// In whole steps of the accumulator, this bias would move the result by two of its own.
// CHECK-LABEL: @coarse_accumulator
// CHECK: %[[PRODUCT:.+]] = qnn.matmul {{.*}}<i32:f32, 1.0
// CHECK: %[[REAL:.+]] = qnn.dequantize %[[PRODUCT]]
// CHECK: qnn.add %[[REAL]]
func.func @coarse_accumulator(%input: !t) -> !t {
  %zero = qnn.constant dense<0.0> : !n
  %coarse = qnn.constant dense<1.0> : !n
  %fine = qnn.constant dense<0.2> : !n
  %b = qnn.constant dense<0.4> : !v
  %x = qnn.fake_quant %input, %coarse, %zero bits 2 signed lsq : (!t, !n, !n) -> !t
  %0 = qnn.matmul %x, %x : (!t, !t) -> !t
  %1 = qnn.add %0, %b : (!t, !v) -> !t
  %2 = qnn.relu %1 : !t
  %y = qnn.fake_quant %2, %fine, %zero bits 4 unsigned lsq : (!t, !n, !n) -> !t
  return %y : !t
}
