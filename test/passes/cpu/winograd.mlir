// RUN: qopt %s --qopt-choose-cpu-kernels=layers=direct | FileCheck %s --check-prefix=DIRECT
// RUN: qopt %s --qopt-choose-cpu-kernels=layers=none | FileCheck %s --check-prefix=NONE
// RUN: qopt %s --qopt-choose-cpu-kernels=layers=direct --qopt-generate-cpu-kernels=isa=avx2 | FileCheck %s
// RUN: not qopt %s --qopt-generate-cpu-kernels=isa=avx2 2>&1 | FileCheck %s --check-prefix=UNMARKED

// DIRECT: kernel.conv {{.*}} winograd}
// Groups of one filter stay with oneDNN.
// DIRECT-NOT: generated
// NONE-NOT: {{winograd|generated}}
// UNMARKED: has an epilogue, which needs a generated kernel or Winograd's

// CHECK-LABEL: @main
// CHECK: kernel.conv %arg0 with(%arg1 : {{.*}}) into %arg1 {{.*}} finish = @[[TASK:kernel_[0-9]+]]
// CHECK: kernel.conv %arg2 into %arg3
// CHECK: func.func private @[[TASK]]
// CHECK: arith.sitofp {{.*}} vector<8xi32>
func.func @main(%x: memref<1x18x18x32xi8>, %y: memref<1x16x16x16xf32>,
                %a: memref<1x4xi8>, %b: memref<1x2xf32>) {
  kernel.conv %x into %y {weights = dense<1> : tensor<16x3x3x32xi8>, strides = array<i64: 1, 1>,
      dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>}
      : memref<1x18x18x32xi8>, memref<1x16x16x16xf32> epilogue {
  ^bb0(%sum: i32, %old: f32):
    %real = arith.sitofp %sum : i32 to f32
    kernel.yield %real : f32
  }
  kernel.conv %a into %b {weights = dense<1> : tensor<2x2xi8>, groups = 2,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>, strides = array<i64>,
      dilations = array<i64>, pads = array<i64>} : memref<1x4xi8>, memref<1x2xf32>
  return
}
