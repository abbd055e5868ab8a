// Ops that reduce a window of each channel. Included by QnnOps.td.

class Qnn_PoolOp<string mnemonic, string rule, list<Trait> traits>
    : Qnn_Op<mnemonic, rule, !listconcat([Qnn_NoPerAxisScales], traits)> {
  let results = (outs Qnn_RealTensor:$result);
}

class Qnn_SlidingPoolOp<string mnemonic, string rule, list<Trait> traits>
    : Qnn_PoolOp<mnemonic, rule, !listconcat([
        DeclareOpInterfaceMethods<Qnn_WindowOpInterface, ["getNeutralFill"]>],
        traits)> {
  dag poolArguments = (ins
    Qnn_RealTensor:$input,
    DenseI64ArrayAttr:$window,
    OptionalAttr<DenseI64ArrayAttr>:$strides,
    OptionalAttr<DenseI64ArrayAttr>:$dilations,
    OptionalAttr<DenseI64ArrayAttr>:$pads,
    UnitAttr:$ceil_mode,
    UnitAttr:$channels_first
  );
  string poolClauses = [{
    `strides` custom<List>($strides) | `dilations` custom<List>($dilations)
    | `pads` custom<List>($pads) | `ceil_mode` $ceil_mode
    | `channels_first` $channels_first
  }];
}

def Qnn_MaxPoolOp : Qnn_SlidingPoolOp<"max_pool", "KeepsScale", [
    SameOperandsAndResultElementType, Qnn_StoredRangeOpInterface]> {
  let summary = "Largest value of each window";
  let description = [{
    Padding never wins. `ceil_mode` adds a last window that overhangs the end,
    unless it would start in the padding after the input.

    ```mlir
    %y = qnn.max_pool %x window [3, 3] pads [1, 1, 1, 1]
        : tensor<1x4x4x8xf32> -> tensor<1x4x4x8xf32>
    ```
  }];
  let arguments = poolArguments;
  let assemblyFormat =
      "$input `window` $window oilist(" # poolClauses # ")" # unaryTypes;
}

def Qnn_AveragePoolOp : Qnn_SlidingPoolOp<"average_pool", "Rescales", [
    Qnn_SameOrAllQuantized]> {
  let summary = "Mean of each window";
  let description = [{
    Divides each window's sum by the number of input elements in it; with
    `count_pads` the padding counts too. The overhang of `ceil_mode` never
    counts. Quantized, it sums exactly and requantizes once, by
    `scale_in / (scale_out * count)`. If the input and the result have one type of
    over 8 bits, it divides in integers instead, with ties away from zero.
  }];
  let arguments = !con(poolArguments, (ins UnitAttr:$count_pads));
  let assemblyFormat = "$input `window` $window oilist(" # poolClauses #
      "| `count_pads` $count_pads)" # unaryTypes;
}

class Qnn_GlobalPoolOp<string mnemonic, string rule, list<Trait> traits>
    : Qnn_PoolOp<mnemonic, rule, !listconcat([
        DeclareOpInterfaceMethods<Qnn_WindowOpInterface>], traits)> {
  let description = "Each spatial axis of the result has size 1.";
  let arguments = (ins Qnn_RealTensor:$input, UnitAttr:$channels_first);
  let assemblyFormat =
      "$input (`channels_first` $channels_first^)?" # unaryTypes;
}

def Qnn_GlobalMaxPoolOp : Qnn_GlobalPoolOp<"global_max_pool", "KeepsScale", [
    SameOperandsAndResultElementType, Qnn_StoredRangeOpInterface]> {
  let summary = "Largest value of each channel";
}

def Qnn_GlobalAveragePoolOp : Qnn_GlobalPoolOp<"global_average_pool",
    "Rescales", [Qnn_SameOrAllQuantized]> {
  let summary = "Mean of each channel";
}
