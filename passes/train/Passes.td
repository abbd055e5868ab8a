// The passes that simulate quantization, and let a simulation learn.

include "mlir/Pass/PassBase.td"

class TrainingPass<string flag> : Pass<flag, "::mlir::ModuleOp"> {
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def InsertFakeQuantPass : TrainingPass<"qopt-insert-fake-quant"> {
  let summary = "Makes a calibrated float graph round as its quantized form would";
  let description = [{
    Puts a `qnn.fake_quant` wherever `qopt-quantize` would round, and starts from the
    scales, weights and corrected biases that it would choose. A batch norm is folded
    into its layer. A layer or a sum is rounded once, after its relu or clip. A bias is
    rounded to the steps of its layer's accumulator.

    Weights, biases and what the scales follow from become `qnn.variable`s, named
    after their tensor:

    | Method | Variables | Scale |
    |---|---|---|
    | `ste` | `x/threshold`, or `x/above` and `x/below` | What covers the observed magnitude, or both ends |
    | `lsq` | `x/step` | `abs(step) + 1e-5` |
    | `tqt` | `x/log2_step` | `2^log2_step` |

    No scale of `ste` falls under 1e-5 either. For a scale that starts near that,
    a sixteenth of its start takes the place of 1e-5.

    The bias is corrected once, so that the weights stay on their grid; from then on it
    is learned. Weights of 8 bits whose pairs are limited stay as they were rounded, since
    training would not keep that limit.
  }];
  let options = [
    Option<"method", "method", "Finetuning", "Finetuning::Lsq",
           "ste, lsq or tqt", "getFinetuningValues()">,
    Option<"powerOfTwo", "power-of-two", "bool", "false",
           "With tqt: make every scale a power of two">,
    Option<"clipGradients", "clip-gradients", "bool", "true",
           "With ste: pass no gradient to an activation beyond its range">,
    Option<"decay", "decay", "double", "0.99",
           "With ste: of an activation's moving average; 1 keeps its extremes instead">,
    Option<"freezeActivations", "freeze-activations", "bool", "false",
           "Keep the scales of activations as calibrated">,
    Option<"table", "table", "std::string", "", "As in qopt-quantize">,
    Option<"fullRangeWeights", "full-range-weights", "bool", "false",
           "As in qopt-quantize">,
    Option<"scheme", "scheme", "std::string", "", "As in qopt-quantize">,
    Option<"smoothed", "smoothed", "bool", "false", "As in qopt-quantize">
  ];
}

def FreezeFakeQuantPass : TrainingPass<"qopt-freeze-fake-quant"> {
  let summary = "Turns a simulation into the integer graph that it stands for";
  let description = [{
    Each `qnn.fake_quant` becomes a quantized type with the same scale and zero point,
    which must be constant, and vary along one axis at most. Layers, their biases, and
    the sums, relus, clips, pools and concats before a rounding then work on integers.
    Each op's result is within one step of the simulation's. As after
    `qopt-quantize`, changes of scale are left for `qopt-insert-requantize`.
  }];
}

def FixVariablesPass : TrainingPass<"qopt-fix-variables"> {
  let summary = "Replaces each variable by its value, for inference";
  let description = "Every lowering starts with this pass.";
}

def ExposeVariablesPass : TrainingPass<"qopt-expose-variables"> {
  let summary = "Makes a function one step of training";
  let description = [{
    Each variable becomes an argument of its name. An observer updates itself first,
    and its new value is also a result, `next/` and its name.

    With a `delay`, one more such pair, `steps`, counts the calls. Until it reaches
    the delay, nothing is rounded and no observer changes.
  }];
  let options = [
    Option<"delay", "delay", "unsigned", "0", "The steps to take in float">
  ];
}

def DifferentiatePass : TrainingPass<"qopt-differentiate"> {
  let summary = "Makes a function return gradients too";
  let description = [{
    Reverse mode, on static shapes. Each result `y` in `of` gets an argument `seed/y`.
    Each argument `x` in `wrt` gets a result `gradient/x`: the gradient of the sum of
    all `y * seed/y`. Unnamed ones go by their position. The output is ordinary qnn.

    Dense layers on the way become matrix products, and so do convolutions whose
    weights need a gradient, so that oneDNN runs them and their gradients. Any other
    convolution's gradient is a convolution. Pools and norms become their formulas.
    Where a maximum is tied, `qnn.max` and `qnn.max_pool` pass the gradient to one
    operand, and reductions share it equally.

    It is an error if the way leads through `qnn.gather_elements`, `qnn.gather_nd`, a
    resize of a region, or a tensor that is quantized or not f32. Integers and
    booleans carry no gradient.
  }];
  let options = [
    ListOption<"of", "of", "std::string",
               "Results, by name (default: all in f32 but those of observers)">,
    ListOption<"wrt", "wrt", "std::string",
               "Arguments, by name (default: all in f32)">
  ];
}
