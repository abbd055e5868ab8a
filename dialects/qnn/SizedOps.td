// Ops whose result's shape depends on the values of small operands. Included by
// QnnOps.td.

// The operands after the first are the small ones.
class Qnn_SizedOp<string mnemonic,
                  list<Trait> traits = [Qnn_StoredRangeOpInterface]>
    : Qnn_MovementOp<mnemonic, !listconcat([Qnn_SizedOpInterface], traits)> {
  let opDeclarations = "static unsigned getNumPermutedOperands() { return 1; }";
}

def Qnn_IntegerVector : 1DTensorOf<[I64]>;

def Qnn_DynamicReshapeOp : Qnn_SizedOp<"dynamic_reshape"> {
  let summary = "Reshapes to a shape computed from other shapes";
  let description = [{
    An entry of -1 takes up the remaining elements. An entry of 0 copies the
    input's dimension, unless `allow_zero` is set.
  }];
  let arguments = (ins Qnn_Tensor:$input, Qnn_IntegerVector:$shape,
                       UnitAttr:$allow_zero);
  let assemblyFormat =
      "$input `,` $shape (`allow_zero` $allow_zero^)?" # functionalTypes;
  let hasCanonicalizeMethod = 1;
}

def Qnn_BroadcastOp : Qnn_SizedOp<"broadcast"> {
  let summary = "Repeats a tensor as an add with one of `shape` would";
  let arguments = (ins Qnn_Tensor:$input, Qnn_IntegerVector:$shape);
  let assemblyFormat = "operands" # functionalTypes;
  let hasFolder = 1;
}

def Qnn_TileOp : Qnn_SizedOp<"tile"> {
  let summary = "Joins `repeats[i]` copies of a tensor along each axis `i`";
  let arguments = (ins Qnn_Tensor:$input, Qnn_IntegerVector:$repeats);
  let assemblyFormat = "operands" # functionalTypes;
}

def Qnn_DynamicSliceOp : Qnn_SizedOp<"dynamic_slice", [
    Qnn_Permutable, Qnn_StoredRangeOpInterface]> {
  let summary = "A `qnn.slice` whose bounds are computed from shapes";
  let arguments = (ins Qnn_Tensor:$input, Qnn_IntegerVector:$starts,
                       Qnn_IntegerVector:$ends, DenseI64ArrayAttr:$axes,
                       OptionalAttr<DenseI64ArrayAttr>:$steps);
  let assemblyFormat =
      "operands `axes` $axes (`steps` custom<List>($steps)^)?" # functionalTypes;
  let hasFolder = 1;
  let opDeclarations = [{
    static unsigned getNumPermutedOperands() { return 1; }
    ::llvm::SmallVector<Span> getSpans();
  }];
}

def Qnn_ExtendOp : Qnn_SizedOp<"extend", [
    Qnn_Permutable, Qnn_StoredRange,
    DeclareOpInterfaceMethods<Qnn_RealAttributesOpInterface>]> {
  let summary = "The general form of `qnn.pad`";
  let description = [{
    `amounts` lists what is added before each of `axes`, then after each. A
    negative amount crops first. The new elements are `fill`, or repeat the
    edge, mirror the input without its edge, or continue from its other end.

    ```mlir
    %y = qnn.extend %x, %amounts axes [1] reflect fill 0.0
        : (tensor<2x4xf32>, tensor<2xi64>) -> tensor<2x?xf32>
    ```
  }];
  let arguments = (ins Qnn_Tensor:$input, Qnn_IntegerVector:$amounts,
                       DenseI64ArrayAttr:$axes, Qnn_BorderMode:$mode,
                       F64Attr:$fill);
  let assemblyFormat =
      "operands `axes` $axes $mode `fill` $fill" # functionalTypes;
  let hasVerifier = 1;
}

def Qnn_ResizeOp : Qnn_SizedOp<"resize", [
    Qnn_Permutable, Qnn_StoredRange]> {
  let summary = "Resamples some axes";
  let description = [{
    `target` has a size or, if it is float, a factor for each of `axes`. The
    attributes are those of ONNX's Resize. `region` lists the start of each
    axis, then the ends, for `tf_crop_and_resize`. Only `nearest` without a
    region works on all types. The rest takes f32, or a quantized type of up to
    16 bits, for which each axis has weights of 14 bits and rounds ties up.

    ```mlir
    %y = qnn.resize %x, %sizes axes [1, 2] linear align_corners
        : (tensor<1x4x4x8xf32>, tensor<2xi64>) -> tensor<1x?x?x8xf32>
    ```
  }];
  let arguments = (ins
    Qnn_Tensor:$input, 1DTensorOf<[I64, F32]>:$target, DenseI64ArrayAttr:$axes,
    Qnn_Interpolation:$mode, Qnn_Coordinates:$coordinates,
    DefaultValuedAttr<Qnn_NearestMode, "NearestMode::RoundPreferFloor">:$nearest,
    DefaultValuedAttr<Qnn_AspectPolicy, "AspectPolicy::Stretch">:$aspect,
    OptionalAttr<DenseF32ArrayAttr>:$region,
    UnitAttr:$antialias, UnitAttr:$exclude_outside,
    DefaultValuedAttr<F32Attr, "-0.75f">:$cubic_coeff_a,
    DefaultValuedAttr<F32Attr, "0.0f">:$extrapolation_value
  );
  let assemblyFormat = [{
    operands `axes` $axes $mode $coordinates (`take` $nearest^)?
    (`keep_aspect` $aspect^)?
  }] # functionalTypes;
  let hasVerifier = 1;
  let extraClassDeclaration = shapeDeclaration # [{
    static unsigned getNumPermutedOperands() { return 1; }
    QuantizationRule getQuantizationRule() {
      return getMode() == Interpolation::Nearest && !getRegion()
                 ? QuantizationRule::KeepsScale : QuantizationRule::StaysFloat;
    }
    /// Whether `target` holds sizes, not factors.
    bool hasSizes();
    /// The factor of each of `axes`. Shapes and `target` must be known.
    ::llvm::SmallVector<double> getFactors();
  }];
}

def Qnn_RangeOp : Qnn_Op<"range", "StaysFloat", [
    Qnn_SizedOpInterface, SameOperandsAndResultElementType]> {
  let summary = "start, start + step, ... up to but without limit";
  let arguments = (ins 0DTensorOf<[F32, I16, I32, I64]>:$start,
                       0DTensorOf<[F32, I16, I32, I64]>:$limit,
                       0DTensorOf<[F32, I16, I32, I64]>:$step);
  let results = (outs 1DTensorOf<[F32, I16, I32, I64]>:$result);
  let assemblyFormat = "operands" # functionalTypes;
  let opDeclarations =
      "::mlir::OperandRange getSizeOperands() { return getOperands(); }";
}

def Qnn_RandomOp : Qnn_Op<"random", "StaysFloat", [Qnn_SizedOpInterface]> {
  let summary = "Noise, uniform from 0 to 1 or else standard normal";
  let description = [{
    Each element follows from `seed` and from its place in row-major order, so
    every run gives the same noise.

    ```mlir
    %y = qnn.random %shape normal seed 7.0 : (tensor<2xi64>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Qnn_IntegerVector:$shape, UnitAttr:$normal, F32Attr:$seed);
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat = "$shape (`normal` $normal^)? `seed` $seed" # functionalTypes;
  let opDeclarations =
      "::mlir::OperandRange getSizeOperands() { return (*this)->getOperands(); }";
}
