// Passes that generate kernels and loops for the CPU.

include "mlir/Pass/PassBase.td"

def ChooseCpuKernelsPass : Pass<"qopt-choose-cpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Marks the kernels to generate; oneDNN gets the others";
  let description = [{
    Runs before bufferization, as a `generated` kernel reads and writes slices in
    place. Short of `all`, groups of under four filters stay with oneDNN, unless
    the layer is depthwise. A generated product of bytes whose right side comes
    from a transpose, as attention's keys do, takes it as `rhs_transposed`. With
    `direct`, the layers that suit the runtime's Winograd kernel are marked `winograd`.
    Attention is always generated, and so are layers on 16-bit integers. oneDNN
    takes an open layer only if its first axis alone is open, and a dense one only
    with `none`.
  }];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
  let options = [
    Option<"layers", "layers", "Generated", "Generated::Int8",
           "none, light, direct, int8 or all", "getGeneratedValues()">,
    Option<"floats", "floats", "bool", "false",
           "With direct or int8: also the float layers of a model that has int8 ones">
  ];
}

def MatchShufflesPass : Pass<"qopt-match-shuffles", "::mlir::ModuleOp"> {
  let summary = "Turns chains of moves that only select channels into `kernel.shuffle`";
  let description = [{
    A channel shuffle is written as reshapes, transposes and slices of a
    channels-first tensor. With channels last, they often amount to one selection
    within each pixel.
  }];
  let dependentDialects = [
    "::mlir::tensor::TensorDialect", "::qopt::kernel::KernelDialect"
  ];
}

def WriteInPlacePass : Pass<"qopt-write-in-place", "::mlir::ModuleOp"> {
  let summary = "Computes the parts of a concat or a pad where they end up";
  let description = [{
    Replaces a buffer by the slice that it is copied to, if all its users take a
    strided view, and nothing else needs that slice meanwhile. A large pad then fills
    only its margins.
  }];
}

def GenerateCpuKernelsPass : Pass<"qopt-generate-cpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns each `generated` kernel into tasks of vector code";
  let description = [{
    Weights are packed here, and zero points folded into where the sums start. A
    padded input gets real borders, and its writer stores between them. Sums of
    bytes are exact on every instruction set. With `amx`, short lines of pixels are
    joined to fill its registers, and a layer that still leaves them part empty may
    read a copy of its input with several lines stacked in one.
  }];
  let options = [
    Option<"isa", "isa", "std::string", "\"portable\"",
           "avx512vnni, avxvnni, avx512bw, avx2, sse2, dotprod or portable">,
    Option<"amx", "amx", "bool", "false",
           "With avx512vnni: multiply on the matrix unit where that is faster">,
    Option<"fma", "fma", "bool", "false",
           "Let float layers use fused multiply-adds, which round differently">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def VectorizeRowsPass : Pass<"qopt-vectorize-rows", "::mlir::ModuleOp"> {
  let summary = "Turns linalg ops on contiguous rows into tasks of vector code";
  let description = [{
    A reduction along rows is merged with the ops around it that walk the same
    rows, so a softmax, or a residual sum with its norm and quantize, is one pass
    over memory. A buffer that only they use shrinks to one row on the stack. Other
    ops are left to `qopt-outline-loops`.
  }];
  let options = [
    Option<"isa", "isa", "std::string", "\"portable\"",
           "As in qopt-generate-cpu-kernels">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect", "::qopt::kernel::KernelDialect"
  ];
}

def OutlineLoopsPass : Pass<"qopt-outline-loops", "::mlir::ModuleOp"> {
  let summary = "Moves each linalg op or copy into a function of loops";
  let description = [{
    The function takes buffers that do not alias, which lets LLVM vectorize it,
    and a range of one parallel loop. Equal functions are shared. One with enough
    work is run by `kernel.launch`, and the others by a plain call. The body of a
    `kernel.loops` becomes such a function too.
  }];
  let options = [
    Option<"threads", "threads", "bool", "true", "Share large loops among threads">
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::qopt::kernel::KernelDialect"
  ];
}
