// RUN: qopt %s --qopt-approximate-math | FileCheck %s

// CHECK-LABEL: @polynomials
// CHECK-NOT: math.{{erf|exp|log|tanh}}
// CHECK: math.fma
// CHECK-NOT: math.{{erf|exp|log|tanh}}
// CHECK: return
func.func @polynomials(%x: f32) -> f32 {
  %0 = math.erf %x : f32
  %1 = math.exp %0 : f32
  %2 = math.expm1 %1 : f32
  %3 = math.log %2 : f32
  %4 = math.log1p %3 : f32
  %5 = math.tanh %4 : f32
  return %5 : f32
}

// CHECK-LABEL: @left_to_the_library
// CHECK-NEXT: %[[SINE:.+]] = math.sin %arg0
// CHECK-NEXT: %[[LOG:.+]] = math.log %arg1 : f64
// CHECK-NEXT: return %[[SINE]], %[[LOG]]
func.func @left_to_the_library(%x: f32, %wide: f64) -> (f32, f64) {
  %0 = math.sin %x : f32
  %1 = math.log %wide : f64
  return %0, %1 : f32, f64
}
