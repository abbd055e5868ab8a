// Passes that the CPU and GPU lowerings share.

include "mlir/Pass/PassBase.td"

def BufferizePass : Pass<"qopt-bufferize", "::mlir::ModuleOp"> {
  let summary = "Moves functions from tensors to their callers' buffers";
  let description = [{
    Each function's results become arguments after its inputs, and are written
    in place where possible. Inputs are never written.
  }];
}

def ApproximateMathPass : Pass<"qopt-approximate-math", "::mlir::ModuleOp"> {
  let summary = "Replaces exp, log, tanh and erf by polynomials";
  let description = [{
    These are within a few units in the last place. Unlike calls
    to the C library, they vectorize.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect"
  ];
}

def PlanMemoryPass : Pass<"qopt-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Places every temporary buffer in one arena";
  let description = [{
    Public functions get the arena as their last argument. Buffers that are not
    live at the same time share its bytes. A function with open shapes is left to
    `qopt-lower-sizes`.
  }];
  let options = [
    Option<"arena", "arena", "bool", "true",
           "If false, each buffer comes from malloc, so that a memory checker can "
           "tell them apart. They are never freed">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect"
  ];
}

def LowerSizesPass : Pass<"qopt-lower-sizes", "::mlir::ModuleOp"> {
  let summary = "Has the runtime compute a function's open sizes, and plans its arena";
  let description = [{
    For a function `f` that `qopt-open-shapes` left open, writes the table `f_sizes`,
    which `lib/runtime/Abi.h` describes. From it and the inputs' shapes the runtime
    computes a list of numbers before each run: the function's conditions, its
    outputs' shapes, every `kernel.size`, and the offsets in the arena. The function
    and its tasks get that list as a further argument, and load from it.

    Buffers that are not live at the same time share a slot of the arena, which is as
    large as the largest of them. The arena is the function's last argument.
  }];
  let options = [Option<"arena", "arena", "bool", "true", "As in qopt-plan-memory">];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect"
  ];
}

def ConvertToLlvmPass : Pass<"qopt-convert-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Converts to the LLVM dialect and calls to the CPU runtime";
  let description = [{
    A public function `f` becomes four symbols: `f_arena_bytes`, a constant;
    `f_load(host)`, which creates its kernels;
    `f(inputs..., outputs..., arena, host)`, which takes plain pointers and only
    runs them; and `f_run(buffers, arena, host)`, which takes the same pointers
    as a list. `host` is the runtime's table of functions, which
    `lib/runtime/Abi.h` declares.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect"
  ];
}
