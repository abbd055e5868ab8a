// Ops that integer-only inference adds. Included by QnnOps.td.

def Qnn_RescaleOp : Qnn_Op<"rescale", "Converts", [
    Qnn_PermutableOpInterface, Qnn_StoredRange]> {
  let summary = "A requantize in fixed point";
  let description = [{
    Each list has one entry, or one per scale of the per-axis type. With
    `shr(x, n)` for `x / 2^n` rounded to nearest, the result is

    ```
    clamp(shr((input - zp_in) * multiplier, shift) + zp_out)
    ```

    Ties go up or, with `ties_away`, away from zero. The product has 64 bits.
    With `pre_shifts` it has 32: `input - zp_in` first goes through
    `shr(x, pre_shift)`, and is clamped to `±(2^31 - 1) / multiplier`.

    ```mlir
    %y = qnn.rescale %x times [1288490189] shifts [32]
        : tensor<4x!quant.uniform<i32:f32, 0.3>> to tensor<4x!quant.uniform<i8:f32, 1.0>>
    ```
  }];
  let arguments = (ins
    Qnn_QuantizedTensor:$input, DenseI32ArrayAttr:$multipliers,
    DenseI32ArrayAttr:$shifts, OptionalAttr<DenseI32ArrayAttr>:$pre_shifts,
    UnitAttr:$ties_away
  );
  let results = (outs Qnn_QuantizedTensor:$result);
  let assemblyFormat = [{
    $input (`pre_shifts` $pre_shifts^)? `times` $multipliers `shifts` $shifts
    (`ties_away` $ties_away^)? attr-dict `:` type($input) `to` type($result)
  }];
  let opDeclarations = [{
    FixedPoint getFactor(size_t channel);
    /// The result for each of the bounds on the input.
    StoredRange apply(const StoredRange &input);
  }];
  let hasVerifier = 1;
}

def Qnn_LookupOp : Qnn_Op<"lookup", "Converts", [
    Qnn_PermutableOpInterface, Qnn_NoPerAxisScales, Qnn_StoredRange,
    AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Any function of one value, as a table";
  let description = [{
    The table has an entry for each integer of the input's storage range, from
    the lowest up. The input has at most 16 bits.

    ```mlir
    %y = qnn.lookup %x, %table : (tensor<4x!quant.uniform<u8:f32, 0.1>>,
        tensor<256x!quant.uniform<i16:f32, 0.01>>) -> tensor<4x!quant.uniform<i16:f32, 0.01>>
    ```
  }];
  let arguments = (ins Qnn_QuantizedTensor:$input,
                       1DTensorOf<[Qnn_Quantized]>:$table);
  let results = (outs Qnn_QuantizedTensor:$result);
  let assemblyFormat = "operands" # functionalTypes;
  let opDeclarations = "static unsigned getNumPermutedOperands() { return 1; }";
  let hasVerifier = 1;
}

def Qnn_StandardizeOp : Qnn_Op<"standardize", "StaysFloat", [
    Qnn_Permutable, Qnn_SameOrAllQuantized, Qnn_NoPerAxisScales,
    Qnn_StoredRange]> {
  let summary = "(x - mean) / sqrt(variance + epsilon), over some axes";
  let description = [{
    With `uncentred` the mean counts as 0, which gives RMSNorm.

    A quantized input has at most 16 bits, and the result has 32, on a scale of
    2^-12. All arithmetic is then in 32-bit integers. Each slice is shifted until
    its largest deviation has 16 bits, so a quiet slice is as precise as a loud
    one.
  }];
  let arguments = (ins Qnn_RealTensor:$input, DenseI64ArrayAttr:$axes,
                       F32Attr:$epsilon, UnitAttr:$uncentred);
  let results = (outs Qnn_RealTensor:$result);
  let assemblyFormat =
      "$input `axes` $axes `epsilon` $epsilon (`uncentred` $uncentred^)?" # unaryTypes;
  let opDeclarations = [{
    static constexpr int kFractionBits = 12;
    /// The root of epsilon is at most this many steps of the input.
    static constexpr double kMaxEpsilonSteps = 0x1p15;
  }];
  let hasVerifier = 1;
}
