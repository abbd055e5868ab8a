// Passes from linalg and kernels down to NVVM and PTX.

include "mlir/Pass/PassBase.td"

def AlignOperandsPass : Pass<"qopt-align-operands", "::mlir::ModuleOp"> {
  let summary = "Gives tensor-core kernels operands that load 16 bytes at a time";
  let description = [{
    Afterwards the channels that a filter reads, and the depth of a matrix
    product, are contiguous and a multiple of 16 bytes. Layers that use no tensor
    cores stay as they are.

    | Operand | Becomes |
    |---|---|
    | Small groups of bytes | Fewer groups, with zeros off the weights' diagonal |
    | Few channels, with strides, as in a first layer | The pixels of each stride, side by side (space to depth) |
    | Few channels otherwise | Each row of a window, side by side |
    | Any other | Padded |
    | The right side of a `kernel.matmul` | Transposed |
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def FusePadsPass : Pass<"qopt-fuse-pads", "::mlir::ModuleOp"> {
  let summary = "Makes linalg ops read through a `tensor.pad`, as a pool that pads by itself";
  let description = [{
    Applies to a pad with a constant fill whose users are all `linalg.generic`
    ops, directly or through slices. They then read the unpadded tensor with
    `tensor.extract`, and select the fill outside it.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def GenerateGpuKernelsPass
    : Pass<"qopt-generate-gpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Replaces ops on buffers by launches of GPU kernels";
  let description = [{
    Equal kernels are shared, and each is named after its kind.

    | Kind | Computes |
    |---|---|
    | `conv`, `matmul` | Tiles of a product on tensor cores, in int8 or tf32 |
    | `attention` | A block of queries, with an online softmax |
    | `depthwise` | A vector of channels per thread |
    | `direct` | Float layers that are shallow or in small groups, with plain multiply-adds |
    | `rows` | Reductions of rows with the ops around them, such as a softmax |
    | `parts` | Partial reductions of few long rows, which a `rows` kernel joins |
    | `points` | Any other linalg op, a vector of results per thread |

    A `conv` is followed by the name of its tile, such as `128x64`. For `sm_90a`
    a suffix such as `w2` counts the warpgroups that run `wgmma`, and `r` says
    that the weights stay in shared memory.

    Each launch gets its `details` for `kernel.graph` as `qopt.details`.
    Assertions move to the end, so that no launch waits for the host.
  }];
  let options = [
    Option<"arch", "arch", "std::string", [{"sm_80"}], "The oldest GPU to run on">,
    Option<"tiles", "tiles", "std::string", "",
           "A file of tiles, from qopt-run --tune">,
    Option<"rank", "rank", "unsigned", "0",
           "For other layers, pass over this many of the tiles that are "
           "estimated to be best">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
    "::mlir::nvgpu::NVGPUDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def ExpandLibraryMathPass
    : Pass<"qopt-expand-library-math", "::mlir::ModuleOp"> {
  let summary = "Replaces sin, cos and powf by arithmetic";
  let description = [{
    A GPU has no C library, and NVIDIA's comes only with its toolkit. These work
    in `f64`, so they are accurate for any `f32` argument.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect"
  ];
}

def ConvertToNvvmPass : Pass<"qopt-convert-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Converts GPU kernels to the NVVM and LLVM dialects";
  let description = [{
    Kernels take plain pointers, and call no library.
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect"
  ];
}

def EmbedPtxPass : Pass<"qopt-embed-ptx", "::mlir::ModuleOp"> {
  let summary = "Replaces a function's launches by one `kernel.graph`";
  let description = [{
    Takes the result of `qopt-to-nvvm`. The function then works on the host's
    buffers, and can go through `qopt-plan-memory` and `qopt-convert-to-llvm`.
  }];
}
