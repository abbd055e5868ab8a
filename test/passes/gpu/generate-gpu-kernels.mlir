// RUN: qopt %s --qopt-generate-gpu-kernels=arch=sm_90 --cse --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=gpu.launch_func
// RUN: not qopt %s --qopt-generate-gpu-kernels=arch=sm_75 2>&1 | FileCheck %s --check-prefix=ARCH

// ARCH: error: 'sm_75' is not a GPU that qopt knows

// CHECK-LABEL: @product(
// CHECK-DAG: %[[LHS:.+]] = memref.reinterpret_cast %arg0
// CHECK-DAG: %[[RHS:.+]] = memref.reinterpret_cast %arg1
// CHECK-DAG: %[[OUT:.+]] = memref.reinterpret_cast %arg2
// CHECK: gpu.launch_func @kernels::@[[KERNEL:matmul_32x32_[0-9]+]] {{.*}} args(%[[LHS]] : {{.*}}, %[[RHS]] : {{.*}}, %[[OUT]] :
// CHECK: gpu.module @kernels [#nvvm.target<chip = "sm_90">]
// CHECK: gpu.func @[[KERNEL]](
// CHECK: nvgpu.device_async_copy %arg0[{{.+}}], %[[SHARED:[a-z0-9_]+]][{{.+}}], 16
// CHECK: nvgpu.device_async_copy %arg1[{{.+}}], %[[SHARED]][{{.+}}], 16
// CHECK: nvgpu.device_async_wait
// CHECK-NEXT: gpu.barrier
// CHECK: nvgpu.ldmatrix %[[SHARED]][
// CHECK: nvvm.mma.sync {{.*}}<u8>{{.*}}<s8>{{.*}}<m = 16, n = 8, k = 32>
// CHECK: vector.store %{{.+}}, %arg2[{{.+}} vector<4xi32>
func.func @product(%x: memref<1x32x64xi8>, %w: memref<1x32x64xi8>, %y: memref<1x32x32xi32>) {
  kernel.matmul %x, %w into %y {rhs_transposed}
      : memref<1x32x64xi8>, memref<1x32x64xi8>, memref<1x32x32xi32>
  return
}

// -----

// CHECK-LABEL: @layers(
// CHECK: %[[WEIGHTS:.+]] = memref.get_global @[[TABLE:.+]] :
// CHECK: gpu.launch_func @kernels::@conv_32x32_{{.*}}, %[[WEIGHTS]] :
// CHECK: gpu.launch_func @kernels::@depthwise_
// CHECK: gpu.launch_func @kernels::@direct_
// Each filter is padded to a whole stage.
// CHECK: memref.global "private" constant @[[TABLE]] : memref<128xi8>
func.func @layers(%x: memref<1x16xi8>, %a: memref<1x2xi8>, %b: memref<1x2xf32>, %c: memref<1x2xf32>) {
  kernel.conv %x into %a {weights = dense<1> : tensor<2x16xi8>,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : memref<1x16xi8>, memref<1x2xi8>
  kernel.conv %a into %b {weights = dense<1> : tensor<2x1xi8>, groups = 2,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : memref<1x2xi8>, memref<1x2xf32>
  kernel.conv %b into %c {weights = dense<1.0> : tensor<2x2xf32>,
      scales = array<f32: 1.0, 1.0>, bias = array<f32: 0.0, 0.0>,
      strides = array<i64>, dilations = array<i64>, pads = array<i64>}
      : memref<1x2xf32>, memref<1x2xf32>
  return
}

// -----

!m = memref<512xf32>

// CHECK-LABEL: @equal_kernels_are_shared(
// CHECK: gpu.launch_func @kernels::@[[KERNEL:points_[0-9]+]] {{.*}} args(%arg0 : {{.*}}, %arg1 :
// CHECK: gpu.launch_func @kernels::@[[KERNEL]] {{.*}} args(%arg1 : {{.*}}, %arg2 :
// CHECK: gpu.func @[[KERNEL]](%arg0: {{.*}}llvm.readonly}, %arg1: memref<512xf32>)
// CHECK: nvvm.griddepcontrol.launch.dependents
// CHECK-NEXT: nvvm.griddepcontrol.wait
// CHECK: vector.load %arg0[%[[AT:.+]]] : {{.*}} vector<4xf32>
// CHECK: vector.store %{{.+}}, %arg1[%[[AT]]] : {{.*}} vector<4xf32>
// CHECK-NOT: gpu.func
func.func @equal_kernels_are_shared(%x: !m, %y: !m, %z: !m) {
  linalg.copy ins(%x : !m) outs(%y : !m)
  memref.copy %y, %z : !m to !m
  return
}

// -----

// The sums stay in registers, so their buffer is no argument.
// CHECK-LABEL: @rows(
// CHECK: gpu.launch_func @kernels::@[[KERNEL:rows_[0-9]+]]
// CHECK: gpu.func @[[KERNEL]](%arg0: memref<32xf32> {{[^%]+}}%arg1: memref<4xf32>) kernel
// CHECK: %[[OTHER:[^,]+]], %{{.+}} = gpu.shuffle xor %[[OWN:[^,]+]],
// CHECK: %[[SUM:.+]] = arith.addf %[[OWN]], %[[OTHER]]
// CHECK: %[[TOTAL:.+]] = arith.addf %[[SUM]],
// CHECK: %[[ROOT:.+]] = math.sqrt %[[TOTAL]]
// CHECK: memref.store %[[ROOT]], %arg1[
func.func @rows(%x: memref<4x8xf32>, %y: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  %sums = memref.alloc() : memref<4xf32>
  linalg.fill ins(%zero : f32) outs(%sums : memref<4xf32>)
  linalg.reduce {arith.addf} ins(%x : memref<4x8xf32>) outs(%sums : memref<4xf32>) dimensions = [1]
  linalg.map {math.sqrt} ins(%sums : memref<4xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

// CHECK-LABEL: @assertions_come_last(
// CHECK: gpu.launch_func
// CHECK-NEXT: %[[HOLDS:.+]] = memref.load %arg0[]
// CHECK-NEXT: cf.assert %[[HOLDS]], "out of range"
func.func @assertions_come_last(%flag: memref<i1>, %x: memref<4xf32>, %y: memref<4xf32>) {
  %holds = memref.load %flag[] : memref<i1>
  cf.assert %holds, "out of range"
  memref.copy %x, %y : memref<4xf32> to memref<4xf32>
  return
}

// CHECK-LABEL: @nothing_to_launch(
// CHECK-NEXT: return
func.func @nothing_to_launch(%x: memref<0x4xf32>, %y: memref<0x4xf32>) {
  memref.copy %x, %y : memref<0x4xf32> to memref<0x4xf32>
  return
}
