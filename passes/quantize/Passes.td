// The passes that turn a calibrated float graph into an integer one.

include "mlir/Pass/PassBase.td"

class QuantizationPass<string flag> : Pass<flag, "::mlir::ModuleOp"> {
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def ApplyTablePass : QuantizationPass<"qopt-apply-table"> {
  let summary = "Annotates tensors with what calibration saw";
  let description = [{
    Sets `qnn.range` and `qnn.channels`, and `qnn.chosen_range` where a recipe has
    another method than min/max. Fails if the table is for another source model, or
    lacks the range of a named tensor.
  }];
  let options = [
    Option<"table", "table", "std::string", "",
           "A calibration table, as qopt-quantize --table writes it">
  ];
}

def EqualizePass : QuantizationPass<"qopt-equalize"> {
  let summary = "Raises a tensor's quiet channels, at the cost of its readers' weights";
  let description = [{
    Cross-layer equalization. All channels of a tensor share one scale, so a quiet
    one gets few steps. Multiplying its filter by `s` and dividing the weights that
    read it by `s` leaves the float result as it was, and costs nothing at run time.

    A channel is followed through relus, pools, pads, resizes, sums, concats, slices
    and shuffles. It is left alone if any other op reads it, if it is an output, or
    if a tensor on its way has no full `qnn.channels`. It is raised only into range
    that the tensor uses anyway, and only as far as the finer input outweighs the
    coarser weights. A channel may be quiet only because no sample excited it, so
    each keeps room for what its filter's size would let it reach. With the key
    `trust_channels`, it keeps room only for the geometric mean of that and of its
    own peak, unless the peak is under a sixteenth of it. A depthwise layer's weights
    get no coarser, so its input then in effect has a scale for each channel.

    With that key, a channel that goes from one layer straight to the next is also
    negated if it reaches further below 0 than above. All channels then lean the
    same way, and leave less of the range unused.

    Where a float op such as a hard swish feeds a convolution, the factors are a
    multiply in that op's loop.

    A function with the scheme `mxnet` is left as it is.
  }];
}

def SmoothChannelsPass : QuantizationPass<"qopt-smooth-channels"> {
  let summary = "Moves a float tensor's outlier channels into the weights that read it";
  let description = [{
    SmoothQuant. A float tensor with `qnn.channels` whose few large channels would
    set the scale has those divided down, and their dense weights multiplied to
    match, as far as that lowers the layers' rounding noise. A recipe with
    `granularity = "group"` scales the groups of a convolution in the same way. In
    the affine scheme, a softmax before a matmul divides by its sum after that
    matmul.

    `qopt-quantize` starts with this pass, unless told that it has run.
  }];
  let options = [
    Option<"scheme", "scheme", "std::string", "", "As in qopt-quantize">
  ];
}

def RaiseFragileLayersPass : QuantizationPass<"qopt-raise-fragile-layers"> {
  let summary = "Keeps in float the layers whose kind is known to suffer in 8 bits";
  let description = [{
    Reads the graph and its calibrated ranges, and runs no sample. Each layer that
    a rule names gets the recipe key `fallback` and a `qnn.float_reason`, for
    `qopt-quantize` to follow. The rules name a layer:

    * whose result is the angle of a sine or cosine, if that comes from integers alone,
      as positions do, or goes beyond one turn and has no other use;
    * whose result goes only to a logarithm with values under 1/255 of its largest, and
      the layer before it too if it is a filter bank, with no negative weight or input;
    * that reads a real input with one value in all samples, or what follows from it
      before a norm, a function that reached its bounds, a product with other data
      or another layer;
    * that reads an input, or a concat with a part 16 times narrower than the whole,
      if the channels' levels predict an SQNR under 24 dB. Without levels, such a
      concat is enough;
    * that multiplies queries by keys whose bias spans three quarters of their range.

    An integer-only model is left as it is.
  }];
}

def QuantizePass : QuantizationPass<"qopt-quantize"> {
  let summary = "Chooses which ops run in 8 bits, and their scales";
  let description = [{
    Layers with constant weights get 8-bit inputs, signed 8-bit weights with a
    scale per output channel, and a 32-bit bias. Any other matmul gets one scale
    per operand. Ops between two layers follow their quantization rule, and an
    embedding table before one gets a scale per row, and one for each outlying
    column. The others stay float, and
    say why in `qnn.float_reason`; a contraction that does also gets a remark.

    Weights are rounded so that their errors cancel within each filter, which is
    not always to the nearest step, or as `qnn.rounded` says. If the means of a
    layer's input channels are known, its bias takes up the mean error that is left.

    A `qnn.recipe` changes the scheme, the bits and the granularity of scales,
    overrides ranges, or keeps ops in float. With `int8_weights`, a float
    convolution or dense layer reads a `qnn.dequantize` of an int8 constant.
    With an [`input_form`](../numerics.md#finer-inputs), it multiplies bytes between
    float ops, which find a scale for each row or split the input into two bytes.

    Ranges come from the table, or else from `qnn.range` attributes. Changes of
    scale are left for `qopt-insert-requantize`.
  }];
  let options = [
    Option<"table", "table", "std::string", "",
           "A calibration table, as qopt-quantize --table writes it">,
    Option<"fullRangeWeights", "full-range-weights", "bool", "false",
           "Sets full_range_weights in the recipe">,
    Option<"scheme", "scheme", "std::string", "",
           "Sets scheme in the recipe: affine, symmetric or mxnet">,
    Option<"smoothed", "smoothed", "bool", "false",
           "qopt-smooth-channels has run already">
  ];
}

def QuantizeBlocksPass : QuantizationPass<"qopt-quantize-blocks"> {
  let summary = "Rounds the weights of layers that have the key `block_size`";
  let description = [{
    A dense layer becomes `qnn.block_dense`, and an embedding `qnn.block_gather`.
    Layers with equal weights share them. This needs no calibration. Weights are
    stored in 4 bits, or in 8 if `weight_bits` is more. With fewer than 8, a block
    gets the scale and zero point with the least squared error, unless `qnn.blocks`
    has its values already.
  }];
}

def QuantizePortsPass : QuantizationPass<"qopt-quantize-ports"> {
  let summary = "Rounds a function's inputs and outputs, as its recipe asks";
  let description = [{
    With `input_bits` or `output_bits`, a port is rounded symmetrically over its
    calibrated range. Without, an input takes the type that its first layer reads,
    and any other port 16 bits on a power of two. With `raw_inputs` or `raw_outputs` the function
    takes or returns those integers.
  }];
}

def SplitReductionsPass : QuantizationPass<"qopt-split-reductions"> {
  let summary = "Splits a contraction whose sum could overflow 32 bits";
  let description = [{
    The input channels are cut into equal chunks that are safe for any input. The
    chunks' sums, and a bias after them, are added on a scale that is coarser by
    a power of two. Grouped convolutions are left whole.
  }];
}

def FuseQdqPass : QuantizationPass<"qopt-fuse-qdq"> {
  let summary = "Turns float ops between dequantize and quantize into integer ops";
  let description = [{
    This is how a model that is already quantized keeps its own scales.

    * A contraction of two dequantized 8-bit operands sums their integers. One
      that cannot gets a warning that says why.
    * An op that only selects values moves before the dequantize.
    * A pool or a concat also absorbs the quantize after it.

    ```mlir
    %y = qnn.conv (qnn.dequantize %x), (qnn.dequantize %w)
    // becomes
    %y = qnn.dequantize (qnn.conv %x, %w)
    ```
  }];
}

def InsertRequantizePass : QuantizationPass<"qopt-insert-requantize"> {
  let summary = "Makes every change of scale an explicit requantize";
  let description = [{
    * A quantize that is the only user of a dequantize merges with it.
    * A contraction returns its accumulator. Its bias becomes an add.
    * A concat gets operands of its result's type.
    * An add or subtract works in 32 bits on one scale: its result's if that has
      32 bits, else the one that its operands share, else 1/256 of its result's.
  }];
}

def InsertClipPass : QuantizationPass<"qopt-insert-clip"> {
  let summary = "Bounds 32-bit values, and removes clips that do nothing";
  let description = [{
    Proves each quantized value's range from the types and the actual weights.

    * A 32-bit value with a `qnn.range` is clipped to the fewest bits that hold
      that range, if more are possible: with `T` its largest magnitude in steps,
      `t = ceil(log2(T + 1)) + 1` and the bounds are `±(2^(t-1) - 1)`.
    * The operands of an add or subtract that could overflow are clipped so that
      it cannot. Any other op that could overflow is an error.
    * A clip or relu that can never change a value is removed.
  }];
  let options = [
    Option<"overflowOnly", "overflow-only", "bool", "false",
           "Insert only the clips that prevent an overflow">
  ];
}
