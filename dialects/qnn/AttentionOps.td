// Attention as one op. Included by QnnOps.td.

def Qnn_AttentionOp : Qnn_Op<"attention", "StaysFloat", [
    DeclareOpInterfaceMethods<Qnn_CompositeOpInterface>, Qnn_NoPerAxisScales]> {
  let summary = "softmax(scale * query * key^T, masked) * value";
  let description = [{
    `query` is `... x M x D`, `key` is `... x N x D`, `value` is `... x N x E`, and
    the result is `... x M x E`. The leading axes broadcast. Such an axis may also
    be a divisor of the result's, and then each of its entries serves several in a
    row, as in grouped-query attention. Both of those sizes must be static.

    The `masks` broadcast to the `... x M x N` scores, and apply in order. One of
    floats is added, which covers a position bias. One of booleans keeps the scores
    where it is true, and sets the others to `fill`, or else to minus infinity. A
    row with no score left gives NaN, or 0 if the op is `safe`.

    `query` and `key` may both be quantized, and are then multiplied in integers.
    So may `value`. The weights `exp(score - max)` are then rounded to
    `weights_type`, and the product is divided by the sum of the unrounded weights.
    The operands of a product have 8 bits or fewer. Or both have 16 signed bits and
    no zero point, with storage ranges so narrow that their sums fit 32 bits.

    ```mlir
    %y = qnn.attention %q, %k, %v masks(%causal) scale 0.125
        : (tensor<8x5x64xf32>, tensor<2x7x64xf32>, tensor<2x7x64xf32>, tensor<5x7xi1>)
        -> tensor<8x5x64xf32>
    ```
  }];
  let arguments = (ins
    Qnn_RealTensor:$query, Qnn_RealTensor:$key, Qnn_RealTensor:$value,
    Variadic<RankedTensorOf<[F32, I1]>>:$masks,
    F32Attr:$scale, OptionalAttr<F32Attr>:$fill,
    OptionalAttr<TypeAttr>:$weights_type, UnitAttr:$safe
  );
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`masks` `(` $masks^ `)`)? `scale` $scale
    oilist(`fill` $fill | `safe` $safe)
  }] # functionalTypes;
  let opDeclarations = [{
    /// Whether `type` holds the numbers from 0 to 1.
    static bool suitsWeights(::mlir::Type type);
    /// Whether `depth` products of such quantized elements can be summed.
    static bool suitsProduct(::mlir::Type lhs, ::mlir::Type rhs, int64_t depth);
    float getHiddenScore() {
      return getFill() ? getFill()->convertToFloat() : -INFINITY;
    }
  }];
  let hasVerifier = 1;
}
