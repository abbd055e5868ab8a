// Ops that map each element on its own. Included by QnnOps.td.

class Qnn_ElementwiseOp<string mnemonic, string rule, list<Trait> traits,
                        bit hasOwnFolder = 0>
    : Qnn_Op<mnemonic, rule, !listconcat([
        Qnn_PermutableOpInterface,
        DeclareOpInterfaceMethods<Qnn_ElementwiseOpInterface>], traits)> {
  let hasFolder = 1;
  let extraClassDefinition = [{
    ::mlir::FailureOr<Shape> $cppClass::inferShape() {
      return inferBroadcastShape(*this);
    }
  }] # !if(hasOwnFolder, "", [{
    ::mlir::OpFoldResult $cppClass::fold(FoldAdaptor) {
      return foldShapeArithmetic(*this);
    }
  }]);
}

class Qnn_BinaryOp<string mnemonic, string rule = "StaysFloat",
                   Type type = Qnn_NumberTensor,
                   list<Trait> traits = [SameOperandsAndResultElementType]>
    : Qnn_ElementwiseOp<mnemonic, rule, traits> {
  let description = "Broadcasts as NumPy does.";
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs" # functionalTypes;
}

class Qnn_AdditiveOp<string mnemonic>
    : Qnn_BinaryOp<mnemonic, "AlignsInputs", Qnn_NumberOrQuantizedTensor,
                   [Qnn_SameOrAllQuantized, Qnn_StoredRange]> {
  let description = [{
    Broadcasts as NumPy does. Quantized operands and result may differ in scale
    until `qopt-insert-requantize` has aligned them. The aligned form works on
    32-bit integers with no zero point, and `qopt-insert-clip` keeps it from
    overflowing.

    ```mlir
    %y = qnn.}] # mnemonic # [{ %a, %b : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
    ```
  }];
}

def Qnn_AddOp : Qnn_AdditiveOp<"add"> { let summary = "Sum"; }
def Qnn_SubOp : Qnn_AdditiveOp<"sub"> { let summary = "Difference"; }
class Qnn_MultiplicativeOp<string mnemonic>
    : Qnn_BinaryOp<mnemonic, "StaysFloat", Qnn_NumberOrQuantizedTensor,
                   [Qnn_SameOrAllQuantized, Qnn_NoPerAxisScales, Qnn_StoredRange]> {
  let hasVerifier = 1;
}

def Qnn_MulOp : Qnn_MultiplicativeOp<"mul"> {
  let summary = "Product";
  let description = [{
    Broadcasts as NumPy does. A quantized product is exact: it has 32 bits, on
    the product of the operands' scales.
  }];
}
def Qnn_DivOp : Qnn_MultiplicativeOp<"div"> {
  let summary = "Quotient";
  let description = [{
    Broadcasts as NumPy does. Integer division rounds toward zero, and gives 0
    for a divisor of 0.

    A quantized quotient has 32 bits, on the quotient of the operands' scales. It
    rounds to nearest with ties away from zero, and takes a divisor of 0 for 1.
  }];
}

class Qnn_ExtremumOp<string mnemonic>
    : Qnn_BinaryOp<mnemonic, "StaysFloat", Qnn_NumberTensor,
                   [SameOperandsAndResultElementType, Qnn_ComparesValues]>;
def Qnn_MaxOp : Qnn_ExtremumOp<"max"> { let summary = "Larger of two values"; }
def Qnn_MinOp : Qnn_ExtremumOp<"min"> { let summary = "Smaller of two values"; }

class Qnn_UnaryOp<string mnemonic, string rule = "StaysFloat",
                  Type type = Qnn_FloatTensor, list<Trait> traits = []>
    : Qnn_ElementwiseOp<mnemonic, rule,
                        !listconcat([SameOperandsAndResultType], traits)> {
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Qnn_StepOp<string mnemonic, Type type = Qnn_FloatTensor>
    : Qnn_UnaryOp<mnemonic, "StaysFloat", type, [Qnn_PiecewiseConstant]>;

def Qnn_AbsOp : Qnn_UnaryOp<"abs", "StaysFloat", Qnn_NumberTensor> {
  let summary = "Magnitude";
}
def Qnn_NegOp : Qnn_UnaryOp<"neg", "StaysFloat", Qnn_NumberTensor> {
  let summary = "Negation";
}

def Qnn_SignOp : Qnn_StepOp<"sign", Qnn_NumberTensor> {
  let summary = "-1, 0 or 1, by the sign of x; NaN stays NaN";
}

def Qnn_ReluOp : Qnn_UnaryOp<"relu", "KeepsScale", Qnn_NumberOrQuantizedTensor,
                             [Qnn_StoredRange]> {
  let summary = "max(x, 0)";
  let description = "Quantized, the lower bound is the zero point.";
  let hasVerifier = 1;
}

def Qnn_ClipOp : Qnn_UnaryOp<"clip", "KeepsScale", Qnn_NumberOrQuantizedTensor, [
    Qnn_StoredRange, DeclareOpInterfaceMethods<Qnn_RealAttributesOpInterface>]> {
  let summary = "min(max(x, min), max)";
  let description = [{
    On a quantized tensor the bounds are stored integers, not real values.

    ```mlir
    %y = qnn.clip %x min 0.0 max 6.0 : tensor<4xf32>
    ```
  }];
  let arguments = (ins Qnn_NumberOrQuantizedTensor:$input, F64Attr:$min,
                       F64Attr:$max);
  let assemblyFormat = "$input `min` $min `max` $max attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Qnn_CastTensor : RankedTensorOf<[BF16, F16, F32, F64, I1, Qnn_Integer]>;

def Qnn_CastOp : Qnn_ElementwiseOp<"cast", "StaysFloat", [], /*hasOwnFolder=*/1> {
  let summary = "Converts between float, integer and boolean types";
  let description = [{
    Floats round to the nearest float, or toward zero to an integer; one that is
    out of an integer type's range gives an unspecified value. Integers wrap.
    Anything but 0 is true. Only casts take `bf16`, which they reach through
    `f32` and hold in one.
  }];
  let arguments = (ins Qnn_CastTensor:$input);
  let results = (outs Qnn_CastTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}
