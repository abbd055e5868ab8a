// The passes that leave no floating point between input and output.

include "mlir/Pass/PassBase.td"

class IntegerPass<string flag> : Pass<flag, "::mlir::ModuleOp"> {
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}

def DecomposePass : IntegerPass<"qopt-decompose"> {
  let summary = "Rewrites float ops in terms of those with an integer rule";
  let description = [{
    | Op | Becomes |
    |---|---|
    | LayerNorm, also as exporters spell it out | `qnn.standardize`, multiply, add |
    | RMSNorm, a division by the L2 norm | `qnn.standardize`, uncentred |
    | `exp(x) / sum(exp(x))` | A softmax |
    | `log(softmax(x))` | `x - max(x) + log(max(softmax(x)))` |
    | Leaky ReLU, PReLU | `relu(x) + slope * min(x, 0)` |
    | Square, negation, division by a constant | A multiply |

    An op that its recipe restores to float is left alone.
  }];
}

def ConvertToIntegersPass : Pass<"qopt-convert-to-integers", "::mlir::ModuleOp"> {
  let summary = "Gives every op that is still float its integer form";
  let description = [{
    Follows `qopt-insert-requantize`, and applies
    [the integer rules](../integer-only.md#rules). An op with no rule is an error,
    unless its recipe restores it to float. Arithmetic on shapes and constants is
    left for the compiler to fold.
  }];
}

def ToFixedPointPass : IntegerPass<"qopt-to-fixed-point"> {
  let summary = "Replaces each requantize by a multiplier and a shift";
  let description = [{
    Makes [`qnn.rescale`](../integer-only.md#rescaling) ops, by the recipe's `ties`,
    `product_bits` and `shift_bits`. A clip is removed if the rescale after it
    saturates anyway. The function is marked `integer_only`, so that no kernel
    takes its sums through f32.
  }];
}

def VerifyIntegerOnlyPass : IntegerPass<"qopt-verify-integer-only"> {
  let summary = "Rejects any float op, and any op that may overflow";
  let description = [{
    Only an input may be quantized, and only an output dequantized. Ranges are
    proven from the types and the actual weights, for any input. A sum of dynamic
    length is proven when it is lowered.
  }];
  let options = [
    Option<"allowRestored", "allow-restored", "bool", "false",
           "Only warn of the ops that a recipe restores to float">
  ];
}

def IntegerOnlyPass : Pass<"qopt-integer-only", "::mlir::ModuleOp"> {
  let summary = "Takes a quantized graph to integer-only arithmetic";
  let description = [{
    Runs `qopt-decompose`, `qopt-convert-to-integers`, `qopt-insert-clip`,
    `qopt-to-fixed-point` and `qopt-verify-integer-only`, and fuses the constants
    that they make.
  }];
  let options = [
    Option<"ifConfigured", "if-configured", "bool", "false",
           "Do nothing unless a function's recipe has integer_only">
  ];
}
