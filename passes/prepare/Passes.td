// Rewrites of float graphs that make them ready to quantize.

include "mlir/Pass/PassBase.td"

class PreparePass<string flag> : Pass<flag, "::mlir::ModuleOp"> {
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def InlineCallsPass : PreparePass<"qopt-inline-calls"> {
  let summary = "Inlines calls, and qualifies names by the path of calls";
  let description = [{
    A tensor `y` of a function `@inner` that `@block` calls becomes
    `block/inner/y`. A call with a `qnn.name` goes by that instead of its callee,
    and a repeated one gets a suffix, as in `block_1/inner/y`. An unnamed tensor
    is named after its op. Private functions that are left unused are erased.
  }];
}

def ExpandCompositesPass : PreparePass<"qopt-expand-composites"> {
  let summary = "Replaces each composite op, such as `qnn.attention`, by its parts";
  let description = [{
    The parts can be quantized, exported and lowered for every target. The last one
    takes over the op's name.
  }];
}

def KeepCachesPass : PreparePass<"qopt-keep-caches"> {
  let summary = "Lets a decoder's keys and values stay where they are";
  let description = [{
    A *cache* is an argument that is returned with new entries after it, along a
    dynamic axis. That axis becomes the first, so the argument is the beginning of
    the result, and the two may have the same address. Both go to the end of the
    signature, and get the argument's name with `state:` in front. It is an error if
    there is no cache.
  }];
}

def UnflattenSoftmaxPass : PreparePass<"qopt-unflatten-softmax"> {
  let summary = "Removes the reshapes around a softmax over the last axis";
  let description = [{
    Before opset 13, ONNX's `Softmax` works on its input as a matrix. Where ONNX's
    converter cannot infer a rank, it spells that out, which would hide attention
    from later passes.
  }];
}

def UnsealSourcePass : PreparePass<"qopt-unseal-source"> {
  let summary = "Records each function's source model, before passes change it";
  let description = [{
    A calibration table belongs to a source model, whose hash a function holds in
    `qopt.source`. A function that has no such record, or that was changed after its
    record was sealed, becomes its own source. The record then holds through all
    passes until `qopt-seal-source`, so these must keep the values of named tensors.
  }];
}

def SealSourcePass : PreparePass<"qopt-seal-source"> {
  let summary = "Ties each function's record of its source model to its present form";
  let description = [{
    Adds the function's own hash to `qopt.source`. After any later change to its ops,
    names or weights, the source model's calibration tables are refused.
  }];
}

def NameTensorsPass : PreparePass<"qopt-name-tensors"> {
  let summary = "Gives every computed tensor a name that is unique in its function";
  let description = [{
    Calibration tables refer to tensors by `qnn.name`. An unnamed tensor is named
    after its op, and a repeated name gets a suffix. After `qopt-unseal-source`, the
    pass also records how each such tensor is computed, so that a table finds it
    under another suffix too.
  }];
}

def LayoutPass : PreparePass<"qopt-layout"> {
  let summary = "Makes activations channels-last";
  let description = [{
    Converts channels-first convolutions and pools, and moves the transposes that
    this adds down through the ops that commute with them, until they cancel.
    Function inputs and results keep their layout. A `qnn.matmul` by a constant
    matrix becomes `qnn.dense`, whose weights have output channels first, and
    a dense layer with computed weights becomes a matmul.
  }];
  let options = [
    Option<"channelsFirst", "channels-first", "bool", "false",
           "Convert the other way, as ONNX needs">
  ];
}

def FoldBatchNormPass : PreparePass<"qopt-fold-batch-norm"> {
  let summary = "Folds batch norm and per-channel arithmetic into weights";
  let description = [{
    A batch norm with constant statistics becomes `x * k + (bias - mean * k)`,
    where `k = scale / sqrt(variance + epsilon)`. Then a convolution or dense
    layer with constant weights absorbs each per-channel constant multiply,
    divide, add or subtract that is its only user. `qopt-fuse-constant` computes
    the new weights.

    Weights that came quantized keep their scales. After an integer layer, such
    ops are merged into one multiply and one add, which a kernel can absorb.
  }];
}

def SeparateBiasPass : PreparePass<"qopt-separate-bias"> {
  let summary = "Moves the bias of a convolution or dense layer into an add";
  let description = [{
    The add takes over the tensor's name.

    ```mlir
    %y = qnn.conv %x, %w, %b
    // becomes
    %p = qnn.conv %x, %w
    %y = qnn.add %p, %b
    ```
  }];
}

def SeparatePadPass : PreparePass<"qopt-separate-pad"> {
  let summary = "Moves the padding of a convolution or pool into a pad";
  let description = [{
    The fill is zero, or the zero point, for a convolution and for an average
    pool that counts its padding, and the lowest value for a max pool. Other
    average pools, and pools in `ceil_mode`, have no such value and are left.
    So is an op whose operands are all constant.
  }];
}

def ConfigurePass : PreparePass<"qopt-configure"> {
  let summary = "Writes a configuration into the graph, for later passes to read";
  let description = [{
    The defaults of a [configuration](../configuration.md) become the function's
    `qnn.recipe`, and its rules those of the tensors that they select.

    Each key that is a flag of `qopt-quantize` is an option here too, such as
    `weight-bits=4`, `mode=full` or `integer-only`, and has the same effect.
  }];
  let options = [
    Option<"config", "config", "std::string", "", "A TOML file">,
    ListOption<"exclude", "exclude", "std::string",
               "Names or globs of nodes and tensors to restore">,
    ListOption<"excludeOps", "exclude-ops", "std::string", "Op types to restore">
  ];
}

def SliceChannelPass : PreparePass<"qopt-slice-channel"> {
  let summary = "Splits a layer along its input channels and sums the parts";
  let description = [{
    `conv(x, w)` becomes the sum over `j` of `conv(x[J], w[J])`, where `J` is
    input channels `j * step` to `(j + 1) * step`. Each part is then calibrated
    and quantized on its own, so a small channel no longer shares its scale with
    a large one. A grouped convolution is split group by group, and the groups
    are concatenated.

    Applies to float convolutions and dense layers marked `qnn.slice_step` or with
    `slice_step` in their recipe. The layer must have no bias (see
    `qopt-separate-bias`), and the step must divide a group's input channels and
    leave at least two parts. A marked layer that fails this gets a warning.
  }];
  let options = [
    Option<"step", "step", "unsigned", "0",
           "Sets slice_step on each function that has none">
  ];
}

def ChooseSlicesPass : Pass<"qopt-choose-slices", "::mlir::ModuleOp"> {
  let summary = "Slices the layers whose input channels are badly uneven";
  let description = [{
    Applies after calibration, to ungrouped layers with `slice_step = "auto"`. It
    predicts the rounding noise of each step from the input's `qnn.channels` and
    the weights. A layer below 30 dB is sliced if that gains 6 dB or more, into
    the fewest parts, up to 32, that come within 3 dB of the best. The parts'
    ranges follow from the channels' peaks.
  }];
}

def FuseConstantPass : Pass<"qopt-fuse-constant", "::mlir::ModuleOp"> {
  let summary = "Replaces ops on constants by their results";
  let description = [{
    Lowers all constant subgraphs of a function as one program and runs it, so a
    folded result is what the op would have computed at run time.

    In a function with layers that can run on integers, the dequantize of a
    constant is kept, so that the constant keeps its scales.
  }];
  let options = [
    Option<"quantized", "quantized", "::qopt::QuantizedConstants",
           "::qopt::QuantizedConstants::Auto",
           "What becomes of a dequantized constant", [{::llvm::cl::values(
      clEnumValN(::qopt::QuantizedConstants::Auto, "auto", "As described"),
      clEnumValN(::qopt::QuantizedConstants::Keep, "keep", "Always kept"),
      clEnumValN(::qopt::QuantizedConstants::Fold, "fold", "Made float"))}]>,
    Option<"ownsData", "owns-data", "bool", "false",
           "No other IR uses the context's constants, so the pass may work in "
           "parts and free the data that each replaces">
  ];
}
