// Rewrites that give a graph the form that other runtimes run well.

include "mlir/Pass/PassBase.td"

def MergeBiasPass : Pass<"qopt-merge-bias", "::mlir::ModuleOp"> {
  let summary = "Moves a per-channel add into the layer before it";
  let description = "Undoes `qopt-separate-bias`.";
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def MergePadPass : Pass<"qopt-merge-pad", "::mlir::ModuleOp"> {
  let summary = "Moves a pad into the convolution or pool that reads it";
  let description = "Undoes `qopt-separate-pad`.";
}

def RoundConvolutionsPass : Pass<"qopt-round-convolutions", "::mlir::ModuleOp"> {
  let summary = "Rounds each convolution's result to 8 bits";
  let description = [{
    ONNX Runtime runs a convolution in int8 only if its result is quantized at
    once. So an accumulator that goes to a sum or to float ops is rounded first,
    to its `qnn.range`. One that has no range is left, and so is one with a
    symmetric int8 input, since TensorRT fuses those better as they are. So is
    one whose channels differ too much for one scale, with a warning.
  }];
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}
