// Elementwise functions of floats. Included by QnnOps.td.

def Qnn_SqrtOp : Qnn_UnaryOp<"sqrt"> { let summary = "Square root"; }
def Qnn_ExpOp : Qnn_UnaryOp<"exp"> { let summary = "e to the power of x"; }
def Qnn_LogOp : Qnn_UnaryOp<"log"> { let summary = "Natural logarithm"; }
def Qnn_SinOp : Qnn_UnaryOp<"sin"> { let summary = "Sine"; }
def Qnn_CosOp : Qnn_UnaryOp<"cos"> { let summary = "Cosine"; }
def Qnn_TanOp : Qnn_UnaryOp<"tan"> { let summary = "Tangent"; }
def Qnn_AsinOp : Qnn_UnaryOp<"asin"> { let summary = "Inverse sine"; }
def Qnn_AcosOp : Qnn_UnaryOp<"acos"> { let summary = "Inverse cosine"; }
def Qnn_AtanOp : Qnn_UnaryOp<"atan"> { let summary = "Inverse tangent"; }
def Qnn_SinhOp : Qnn_UnaryOp<"sinh"> { let summary = "Hyperbolic sine"; }
def Qnn_CoshOp : Qnn_UnaryOp<"cosh"> { let summary = "Hyperbolic cosine"; }
def Qnn_AsinhOp : Qnn_UnaryOp<"asinh"> { let summary = "Inverse of sinh"; }
def Qnn_AcoshOp : Qnn_UnaryOp<"acosh"> { let summary = "Inverse of cosh"; }
def Qnn_AtanhOp : Qnn_UnaryOp<"atanh"> { let summary = "Inverse of tanh"; }
def Qnn_ErfOp : Qnn_UnaryOp<"erf"> { let summary = "Error function"; }
def Qnn_TanhOp : Qnn_UnaryOp<"tanh"> { let summary = "Hyperbolic tangent"; }
def Qnn_FloorOp : Qnn_StepOp<"floor"> { let summary = "Rounds down"; }
def Qnn_CeilOp : Qnn_StepOp<"ceil"> { let summary = "Rounds up"; }
def Qnn_RoundOp : Qnn_StepOp<"round"> { let summary = "Rounds, ties to even"; }
def Qnn_SigmoidOp : Qnn_UnaryOp<"sigmoid"> { let summary = "1 / (1 + exp(-x))"; }
def Qnn_SoftplusOp : Qnn_UnaryOp<"softplus"> { let summary = "log(1 + exp(x))"; }
def Qnn_MishOp : Qnn_UnaryOp<"mish"> { let summary = "x * tanh(softplus(x))"; }

def Qnn_HardSwishOp : Qnn_UnaryOp<"hard_swish"> {
  let summary = "x * clamp(x / 6 + 1 / 2, 0, 1)";
}

def Qnn_HardSigmoidOp : Qnn_UnaryOp<"hard_sigmoid"> {
  let summary = "clamp(alpha * x + beta, 0, 1)";
  let arguments = (ins Qnn_FloatTensor:$input,
                       DefaultValuedAttr<F32Attr, "0.2f">:$alpha,
                       DefaultValuedAttr<F32Attr, "0.5f">:$beta);
}

def Qnn_LeakyReluOp : Qnn_UnaryOp<"leaky_relu"> {
  let summary = "x < 0 ? alpha * x : x";
  let arguments = (ins Qnn_FloatTensor:$input,
                       DefaultValuedAttr<F32Attr, "0.01f">:$alpha);
}

def Qnn_EluOp : Qnn_UnaryOp<"elu"> {
  let summary = "x < 0 ? alpha * (exp(x) - 1) : x";
  let arguments = (ins Qnn_FloatTensor:$input,
                       DefaultValuedAttr<F32Attr, "1.0f">:$alpha);
}

def Qnn_GeluOp : Qnn_UnaryOp<"gelu"> {
  let summary = "x * (1 + erf(x / sqrt(2))) / 2";
  let description = [{
    With `approximate`, `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))` takes the
    place of the error function.
  }];
  let arguments = (ins Qnn_FloatTensor:$input, UnitAttr:$approximate);
}

def Qnn_PReluOp : Qnn_BinaryOp<"prelu", "StaysFloat", Qnn_FloatTensor> {
  let summary = "lhs < 0 ? lhs * rhs : lhs";
}

def Qnn_RemainderOp : Qnn_BinaryOp<"remainder", "StaysFloat", Qnn_FloatTensor> {
  let summary = "What is left of lhs by division, with the sign of lhs";
}

def Qnn_PowOp : Qnn_BinaryOp<"pow", "StaysFloat", Qnn_NumberTensor,
                             [AllElementTypesMatch<["lhs", "result"]>]> {
  let summary = "lhs to the power of rhs";
  let description = [{
    Broadcasts as NumPy does. The exponent may have another type than the base.
    A power of an integer is computed in f64, and rounded toward zero.
  }];
}
