// Ops that put elements in order. Included by QnnOps.td.

def Qnn_TopKOp : Qnn_MultiResultOp<"top_k", [
    Qnn_SizedOpInterface, Qnn_Permutable, Qnn_ComparesValues,
    AllElementTypesMatch<["input", "values"]>]> {
  let summary = "The k largest values along an axis, and their indices";
  let description = [{
    The values are sorted from the largest down, or with `smallest` from the
    smallest up. Of equal values, the one with the lower index comes first. NaN
    is the largest value.

    ```mlir
    %values, %indices = qnn.top_k %x, %k axis 1
        : (tensor<2x9xf32>, tensor<1xi64>) -> (tensor<2x3xf32>, tensor<2x3xi64>)
    ```
  }];
  let arguments = (ins Qnn_NumberTensor:$input, Qnn_IntegerVector:$k,
                       I64Attr:$axis, UnitAttr:$smallest);
  let results = (outs Qnn_NumberTensor:$values, RankedTensorOf<[I64]>:$indices);
  let assemblyFormat =
      "$input `,` $k `axis` $axis (`smallest` $smallest^)?" # functionalTypes;
  let opDeclarations = "static unsigned getNumPermutedOperands() { return 1; }";
}
