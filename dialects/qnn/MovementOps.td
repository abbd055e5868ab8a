// Ops that move elements without computing on them. Included by QnnOps.td.

class Qnn_MovementOp<string mnemonic,
                     list<Trait> traits = [Qnn_StoredRangeOpInterface]>
    : Qnn_Op<mnemonic, "KeepsScale", !listconcat([
        AllElementTypesMatch<["input", "result"]>, Qnn_NoPerAxisScales],
        traits)> {
  let results = (outs Qnn_Tensor:$result);
}

def Qnn_ReshapeOp : Qnn_Op<"reshape", "KeepsScale", [
    Qnn_StoredRangeOpInterface]> {
  let summary = "Gives the same elements another shape";
  let description = [{
    The result's type is the new shape. One of its dimensions may be dynamic,
    and takes up the remaining elements. With per-axis scales, every other axis
    must have size 1.
  }];
  let arguments = (ins Qnn_Tensor:$input);
  let results = (outs Qnn_Tensor:$result);
  let assemblyFormat = "$input" # unaryTypes;
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Qnn_TransposeOp : Qnn_Op<"transpose", "KeepsScale", [
    Qnn_StoredRangeOpInterface]> {
  let summary = "Reorders axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input. Per-axis scales
    move with their axis.

    ```mlir
    %y = qnn.transpose %x [0, 2, 1] : tensor<1x2x3xf32> -> tensor<1x3x2xf32>
    ```
  }];
  let arguments = (ins Qnn_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs Qnn_Tensor:$result);
  let assemblyFormat = "$input $permutation" # unaryTypes;
  let hasVerifier = 1;
  let hasFolder = 1;
  let hasCanonicalizeMethod = 1;
}

def Qnn_PadOp : Qnn_MovementOp<"pad", [
    Qnn_Permutable, Qnn_StoredRange,
    DeclareOpInterfaceMethods<Qnn_RealAttributesOpInterface>]> {
  let summary = "Surrounds a tensor with a constant";
  let description = [{
    On a quantized tensor `fill` is a stored integer, not a real value.

    ```mlir
    %y = qnn.pad %x low [0, 1] high [0, 2] fill 0.0
        : tensor<2x2xf32> -> tensor<2x5xf32>
    ```
  }];
  let arguments = (ins Qnn_Tensor:$input, DenseI64ArrayAttr:$low,
                       DenseI64ArrayAttr:$high, F64Attr:$fill);
  let assemblyFormat =
      "$input `low` $low `high` $high `fill` $fill" # unaryTypes;
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Qnn_SliceOp : Qnn_MovementOp<"slice", [
    Qnn_Permutable, Qnn_StoredRangeOpInterface]> {
  let summary = "Takes `starts:ends:steps` of the listed axes";
  let description = [{
    As in Python, negative bounds count from the end and all bounds are clamped.
    `own_scale` asks the quantizer to slice the real values and give the part a
    scale of its own, rather than slice the quantized whole.

    ```mlir
    %y = qnn.slice %x axes [1] starts [2] ends [6] steps [2]
        : tensor<1x8xf32> -> tensor<1x2xf32>
    ```
  }];
  let arguments = (ins Qnn_Tensor:$input, DenseI64ArrayAttr:$axes,
                       DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$ends,
                       OptionalAttr<DenseI64ArrayAttr>:$steps,
                       UnitAttr:$own_scale);
  let assemblyFormat = [{
    $input `axes` $axes `starts` $starts `ends` $ends
    oilist(`steps` custom<List>($steps) | `own_scale` $own_scale)
  }] # unaryTypes;
  let hasFolder = 1;
  let extraClassDeclaration = shapeDeclaration # [{
    QuantizationRule getQuantizationRule() {
      return getOwnScale() ? QuantizationRule::StaysFloat
                           : QuantizationRule::KeepsScale;
    }
    /// One per axis of the input; `size` is dynamic where the input's is.
    ::llvm::SmallVector<Span> getSpans();
  }];
}

def Qnn_ConcatOp : Qnn_Op<"concat", "AlignsInputs", [
    Qnn_SameOrAllQuantized, Qnn_Permutable, Qnn_StoredRange]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    Quantized operands may differ in scale from the result until
    `qopt-insert-requantize` has aligned them.
  }];
  let arguments = (ins Variadic<Qnn_Tensor>:$inputs, I64Attr:$axis);
  let results = (outs Qnn_Tensor:$result);
  let assemblyFormat = "$inputs `axis` $axis" # functionalTypes;
  let hasVerifier = 1;
  let hasFolder = 1;
  let hasCanonicalizer = 1;
}
