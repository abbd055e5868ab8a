// RUN: qopt %s --qopt-expand-library-math \
// RUN:   | FileCheck %s --implicit-check-not=math.sin --implicit-check-not=math.cos --implicit-check-not=math.powf

// A cosine is a sine that starts a quarter of a turn later.
// CHECK-LABEL: @waves(
// CHECK-NEXT: arith.extf %arg0 : f32 to f64
// CHECK-NEXT: arith.constant 0.000000e+00 : f64
// CHECK: %[[SINE:.+]] = arith.truncf %{{.+}} : f64 to f32
// CHECK-NEXT: arith.extf %[[SINE]] : f32 to f64
// CHECK-NEXT: arith.constant 2.500000e-01 : f64
// CHECK: %[[COSINE:.+]] = arith.truncf %{{.+}} : f64 to f32
// CHECK-NEXT: return %[[COSINE]]
func.func @waves(%x: f32) -> f32 {
  %0 = math.sin %x : f32
  %1 = math.cos %0 : f32
  return %1 : f32
}

// CHECK-LABEL: @any_power(
// CHECK-DAG: %[[X:.+]] = arith.extf %arg0
// CHECK-DAG: arith.extf %arg1
// CHECK: math.copysign %{{.+}}, %[[X]] : f64
// CHECK: %[[POWER:.+]] = arith.truncf
// CHECK: %[[WIDE:.+]] = arith.select {{.*}} : f64{{[[:space:]]+}}return %[[POWER]], %[[WIDE]]
func.func @any_power(%x: f32, %y: f32, %wide: f64) -> (f32, f64) {
  %0 = math.powf %x, %y : f32
  %1 = math.powf %wide, %wide : f64
  return %0, %1 : f32, f64
}

// CHECK-LABEL: @small_powers(
// CHECK: %[[SQUARE:.+]] = arith.mulf %arg0, %arg0 : f32
// CHECK-NEXT: %[[PART:.+]] = arith.mulf %arg1, %arg1 : f32
// CHECK-NEXT: %[[CUBE:.+]] = arith.mulf %[[PART]], %arg1 : f32
// CHECK-NEXT: return %[[SQUARE]], %[[CUBE]]
func.func @small_powers(%x: f32, %y: f32) -> (f32, f32) {
  %two = arith.constant 2.0 : f32
  %three = arith.constant 3.0 : f32
  %0 = math.powf %x, %two : f32
  %1 = math.powf %y, %three : f32
  return %0, %1 : f32, f32
}

// CHECK-LABEL: @left_alone(
// CHECK-NEXT: %[[EXP:.+]] = math.exp %arg0
// CHECK-NEXT: %[[SINE:.+]] = math.sin %arg1 : f64
// CHECK-NEXT: %[[POWER:.+]] = math.powf %arg2, %arg2 : vector<4xf32>
// CHECK-NEXT: return %[[EXP]], %[[SINE]], %[[POWER]]
func.func @left_alone(%x: f32, %wide: f64, %many: vector<4xf32>) -> (f32, f64, vector<4xf32>) {
  %0 = math.exp %x : f32
  %1 = math.sin %wide : f64
  %2 = math.powf %many, %many : vector<4xf32>
  return %0, %1, %2 : f32, f64, vector<4xf32>
}
