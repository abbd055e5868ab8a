// Ops that simulate quantization while a network learns. Included by QnnOps.td.

def Qnn_FakeQuantBits : AttrConstraint<
    Or<[And<[IntMinValue<2>.predicate, IntMaxValue<8>.predicate]>,
        And<[IntMinValue<32>.predicate, IntMaxValue<32>.predicate]>]>,
    "from 2 to 8, or 32 for a bias">;

class Qnn_FakeQuantBase<string mnemonic> : Qnn_Op<mnemonic, "Converts", [
    Qnn_PermutableOpInterface,
    DeclareOpInterfaceMethods<Qnn_ElementwiseOpInterface>]> {
  dag gridArguments = (ins
    Qnn_FloatTensor:$input, Qnn_FloatTensor:$scale, Qnn_FloatTensor:$zero_point,
    ConfinedAttr<I64Attr, [Qnn_FakeQuantBits]>:$bits,
    Qnn_Levels:$levels, Qnn_Estimator:$estimator, UnitAttr:$power_of_two
  );
  string gridFormat = [{
    operands `bits` $bits $levels $estimator (`power_of_two` $power_of_two^)?
  }];
  let results = (outs Qnn_FloatTensor:$result);
  let extraClassDefinition = [{
    ::mlir::FailureOr<Shape> $cppClass::inferShape() {
      return inferBroadcastShape(*this);
    }
  }];
}

def Qnn_FakeQuantOp : Qnn_FakeQuantBase<"fake_quant"> {
  let summary = "Rounds to the values of a quantized type, and stays float";
  let description = [{
    `s * (clamp(round_even(x / s) + z, lo, hi) - z)`, which is what `qnn.quantize`
    and then `qnn.dequantize` give. The scale `s` and the whole number `z` broadcast,
    so they can be per tensor or per channel. With 4 bits, `[lo, hi]` is `[-8, 7]`
    if `signed`, `[0, 15]` if `unsigned` and `[-7, 7]` if `narrow`. `power_of_two`
    first moves `s` to the power of two whose logarithm is nearest.

    Rounding has no useful gradient, so the estimator gives one. With `v = x / s + z`
    and `q = clamp(round_even(x / s) + z)`:

    | Estimator | Inside is | dy/dx inside, outside | dy/ds inside, outside |
    |---|---|---|---|
    | `ste` | | 1, 1 | 0, 0 |
    | `clip`, `lsq` | `lo <= v <= hi` | 1, 0 | 0 for `clip`; else `q - v`, `q - z` |
    | `tqt` | `lo - 1/2 <= v <= hi + 1/2` | 1, 0 | `q - v`, `q - z` |

    ```mlir
    %y = qnn.fake_quant %x, %s, %z bits 4 unsigned lsq
        : (tensor<8xf32>, tensor<f32>, tensor<f32>) -> tensor<8xf32>
    ```
  }];
  let arguments = gridArguments;
  let assemblyFormat = gridFormat # functionalTypes;
  let opDeclarations = [{
    /// The lowest and highest stored value.
    Interval getLimits();
    /// The step that a value of `scale` gives.
    float getStep(float scale);
  }];
}

def Qnn_FakeQuantSlopeOp : Qnn_FakeQuantBase<"fake_quant_slope"> {
  let summary = "The estimated derivative of a `qnn.fake_quant`";
  let description = "With respect to its input, or with `of_scale` to its scale.";
  let arguments = !con(gridArguments, (ins UnitAttr:$of_scale));
  let assemblyFormat = gridFormat # "(`of_scale` $of_scale^)?" # functionalTypes;
}

def Qnn_VariableOp : Qnn_Op<"variable", "Converts"> {
  let summary = "A named tensor that training changes";
  let description = [{
    Gives `value`, until `qopt-expose-variables` makes it an argument. Gradients
    change a variable that has a `unit`, which broadcasts to it and says how large a
    notable change is.

    One that `tracks` a tensor is an observer. In training it gives, and keeps, the
    larger of its value `T` and that tensor `m`. With a `decay` it is instead
    `decay * T + (1 - decay) * m`, or `m` while `T < 1e-6`.

    ```mlir
    %w = qnn.variable "fc/weights" dense<1.0> : tensor<2x3xf32>
        unit dense<0.1> : tensor<2x1xf32>
    %t = qnn.variable "x/threshold" dense<0.0> : tensor<1xf32>
        tracks %m : tensor<1xf32> decay 0.99
    ```
  }];
  let arguments = (ins StrAttr:$key, ElementsAttr:$value,
                       OptionalAttr<ElementsAttr>:$unit,
                       Optional<Qnn_FloatTensor>:$seen,
                       OptionalAttr<F32Attr>:$decay);
  let results = (outs StaticShapeTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $key custom<ConstantValue>($value, type($result)) (`unit` $unit^)?
    (`tracks` $seen^ `:` type($seen))? (`decay` $decay^)? attr-dict
  }];
  let hasVerifier = 1;
}
