// Passes from qnn down to fused linalg and kernels, for any target.

include "mlir/Pass/PassBase.td"

def SpecializeShapesPass : Pass<"qopt-specialize-shapes", "::mlir::ModuleOp"> {
  let summary = "Gives inputs static shapes and propagates them";
  let description = [{
    Sets the shapes of the arguments of public functions, infers every result
    again, and folds the shape arithmetic that has become constant. Lowering
    needs this or `qopt-open-shapes`.

    ```
    qopt model.mlir --qopt-specialize-shapes=shapes=1x3x224x224,1x8
    ```
  }];
  let options = [
    ListOption<"shapes", "shapes", "std::string",
               "One shape per argument, such as 1x3x224x224 or 'scalar'; '?' "
               "leaves a dimension as it is">
  ];
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def OpenShapesPass : Pass<"qopt-open-shapes", "::mlir::ModuleOp"> {
  let summary = "Finds a formula for each dynamic dimension, so that it can stay open";
  let description = [{
    Gives each tensor of a dynamic shape the attribute `qnn.sizes`, with formulas
    as in `kernel.size`, and replaces the shape arithmetic by such formulas.
    Dimensions of the inputs that an op needs to be equal become one.

    `shapes` is an example, which decides wherever the graph could go either way,
    as when a slice may or may not reach the end of its axis. The function lists
    what was assumed as `qnn.conditions`, sizes that must not be negative, and the
    runtime checks them before each run. If an op cannot be lowered with an open
    size, the dimensions behind that size get the example's values.

    Only `qopt-fuse-attention`, canonicalization and lowering may follow.
    With `annotate=false`, any pass may: it only makes types and constants as
    static as they can be, and records its conditions.

    ```
    qopt model.mlir --qopt-open-shapes=shapes=2x16,2x16
    ```
  }];
  let options = [
    ListOption<"shapes", "shapes", "std::string", "One shape per argument, such as 1x3x224x224">,
    ListOption<"least", "least", "std::string",
               "The smallest shapes to accept, with 'shapes' as the largest. It is "
               "then an error if a dimension that differs cannot stay open">,
    Option<"annotate", "annotate", "bool", "true", "Whether to write the formulas">
  ];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect",
    "::qopt::kernel::KernelDialect", "::qopt::qnn::QnnDialect"
  ];
}

def FuseAttentionPass : Pass<"qopt-fuse-attention", "::mlir::ModuleOp"> {
  let summary = "Turns two matrix products around a softmax into `qnn.attention`";
  let description = [{
    Recognizes attention as exporters write it, and as `qopt-quantize` leaves it.
    Either product may be float or 8-bit. The scores may be scaled by a constant,
    and then have masks and position biases added or selected. The axes of batch
    and heads may be merged or split along the way, and keys and values may be
    repeated for groups of heads.

    The width of the heads must be static, and nothing else may read the scores or
    the weights.
  }];
  let options = [
    Option<"minKeys", "min-keys", "int64_t", "0",
           "Leave attention over fewer keys as it is">,
    Option<"maxWidth", "max-width", "int64_t", "1024",
           "Leave wider heads too; the CPU's kernel keeps their rows on its stack">
  ];
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def ExpandBlocksPass : Pass<"qopt-expand-blocks", "::mlir::ModuleOp"> {
  let summary = "Turns each `qnn.block_dense` into a float layer";
  let description = "This is for the GPU, which has no kernel that reads blocks.";
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def ExpandWordsPass : Pass<"qopt-expand-words", "::mlir::ModuleOp"> {
  let summary = "Turns each layer with 16-bit weights into a float layer";
  let description = [{
    This is for the GPU and for other runtimes, which have no kernel that
    multiplies 16-bit integers. The layer reads its input before the rounding.
  }];
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def MergeBytesPass : Pass<"qopt-merge-bytes", "::mlir::ModuleOp"> {
  let summary = "Turns the two halves of a layer with a 16-bit input into one layer";
  let description = [{
    With `input_form = "16-bit"`, a layer runs once on the high bytes of its input
    and once on the low bytes. Vector units multiply 16-bit integers in one go,
    and without VNNI that takes half the time. The input keeps as many bits as
    leave room for the sums. If that is under 15, the layer stays as it is.
  }];
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def LowerToLinalgPass : Pass<"qopt-lower-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers qnn to linalg on tensors";
  let description = [{
    Quantized types become their signless storage types, and each change of
    scale becomes one scalar `kernel` op inside a `linalg.generic`. Shapes must
    be static, and `qopt-insert-requantize` must have made the changes of scale
    explicit. Indices that are not constant are checked with `cf.assert`.
    `qnn.attention` becomes `kernel.attention`, so a target without that kernel
    runs `qopt-expand-composites` first. Ops that linalg cannot express, such as
    a scatter, become `kernel.loops` or `kernel.recurrent`.
  }];
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect", "::qopt::kernel::KernelDialect"
  ];
}

def MatchKernelsPass : Pass<"qopt-match-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns convolutions and matrix products into kernels";
  let description = [{
    Finds convolutions and dense layers with constant float or symmetric 8-bit
    weights. Each absorbs the padding before it, if the fill is the input's zero
    point, and becomes one `kernel.conv`. The scaling, bias, residual sum, clamp and
    requantize after it are folded into its post-ops, which round only once. Float
    and 8-bit matrix products become `kernel.matmul`. A contraction that is left to
    generated loops gets a warning.
  }];
  let options = [
    Option<"keepEpilogues", "keep-epilogues", "bool", "false",
           "Absorb only the padding, so that each op rounds as it would alone">,
    Option<"words", "words", "bool", "false",
           "Also match layers with a 16-bit input, as the CPU has kernels for them">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect",
    "::qopt::kernel::KernelDialect"
  ];
}

def HoistElementwisePass : Pass<"qopt-hoist-elementwise", "::mlir::ModuleOp"> {
  let summary = "Moves elementwise ops above the transposes that follow a layer";
  let description = [{
    Turns `f(transpose(layer))` into `transpose(f(layer))`, so that
    `qopt-fuse-epilogues` can take `f`. This serves the activation after a
    transposed convolution or a pixel shuffle. It also passes reshapes, and slices
    that keep most elements. The results keep their bits.

    The further operands of `f` must be constants that vary with the layer's
    channel alone. Its result must be no wider than its input, so that no more
    bytes are moved than before.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def FuseEpiloguesPass : Pass<"qopt-fuse-epilogues", "::mlir::ModuleOp"> {
  let summary = "Moves the elementwise ops after each layer into its epilogue";
  let description = [{
    A kernel that qopt generates, or that is marked `winograd`, gets an epilogue
    region. That holds its post-ops and then any chain of elementwise ops whose
    intermediate results nothing else reads, such as SiLU and a quantize, or an
    integer rescale and a table lookup. The ops are moved unchanged, so the results
    keep their bits. A residual that is not needed later is overwritten in place.
    `kernel.attention` first takes over the transposes that split and join its heads.

    For a layer that oneDNN runs, the chain becomes a post-op if it computes SiLU,
    hard swish or GELU, in whatever way it was written, and with or without a
    residual sum before it. Other chains are left.
  }];
  let options = [
    Option<"gpu", "gpu", "bool", "false",
           "Treat all layers as generated">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def FuseElementwisePass : Pass<"qopt-fuse-elementwise", "::mlir::ModuleOp"> {
  let summary = "Merges chains of elementwise generics";
  let description = [{
    Fuses a producer into its only consumer, unless that would compute any of
    its elements twice. Pads become a fill and a copy.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def ExpandScalarsPass : Pass<"qopt-expand-scalars", "::mlir::ModuleOp"> {
  let summary = "Expands scalar quantize, dequantize and requantize to arith";
  let description = [{
    After `qopt-lower-to-linalg`, this leaves upstream ops only. In an epilogue, the
    rounding to bytes stays a `kernel.quantize`, as each target has a faster way.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect"
  ];
}
