// RUN: qopt %s --qopt-generate-gpu-kernels=arch=sm_90a --cse | FileCheck %s
// RUN: printf 'qopt tiles 1\n2x9x7x64xi8 * 32x3x1x64 -> 2x5x7x32xi32 128x64w2r\n' > %t
// RUN: qopt %s --qopt-generate-gpu-kernels='arch=sm_90a tiles=%t' | FileCheck %s --check-prefix=TUNED
// RUN: not qopt %s --qopt-generate-gpu-kernels='arch=sm_90 tiles=%t' 2>&1 | FileCheck %s --check-prefix=OTHER

// The map has the sizes from the innermost, the strides in bytes, the steps and the two corners.
// CHECK: gpu.launch_func @kernels::@[[KERNEL:conv_64x32w1r_[0-9]+]]
// CHECK-SAME: choice = "2x9x7x64xi8 * 32x3x1x64 -> 2x5x7x32xi32 64x32w1r"
// CHECK-SAME: multiply_adds = 430080 : i64, overlaps, team = 1 : i64
// CHECK-SAME: tensor_map = array<i64: [[MAP:[0-9]+]], 4, 1, 64, 64, 64, 7, 9, 2, 0, 64, 448, 4032, 0, 1, 2, 0, 0, -1, 0, 0, -1, 0>
// CHECK: gpu.func @[[KERNEL]]({{.*}} qopt.tensor_map = [[MAP]]
// CHECK: nvvm.mbarrier.try_wait.parity.shared
// CHECK: nvvm.wgmma.mma_async {{.*}} <m = 64, n = 32, k = 32>
// CHECK: } else {
// The weights do not wait for the kernel before.
// CHECK: nvvm.cp.async.bulk.shared.cluster.global
// CHECK-NEXT: nvvm.griddepcontrol.wait
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} im2col

// TUNED: gpu.launch_func @kernels::@conv_128x64w2r_
// TUNED: nvvm.setmaxregister increase 232
// TUNED: nvvm.setmaxregister decrease 40

// OTHER: names the tile 128x64w2r for a layer that cannot have it
func.func @layer(%x: memref<2x9x7x64xi8>, %y: memref<2x5x7x32xi32>) {
  kernel.conv %x into %y {weights = dense<1> : tensor<32x3x1x64xi8>,
      strides = array<i64: 2, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 1, 0, 1, 0>}
      : memref<2x9x7x64xi8>, memref<2x5x7x32xi32> epilogue {
  ^bb0(%sum: i32, %old: i32):
    kernel.yield %sum : i32
  }
  return
}
