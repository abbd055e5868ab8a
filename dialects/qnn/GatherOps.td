// Ops that pick or replace elements by index. Included by QnnOps.td.

class Qnn_IndexedOp<string mnemonic, string how> : Qnn_MovementOp<mnemonic> {
  let description = how # [{

    Negative indices count from the end. An index out of range is an error, at
    run time if it is not a constant.
  }];
  dag indexedArguments = (ins Qnn_Tensor:$input,
                              RankedTensorOf<[I32, I64]>:$indices);
}

def Qnn_GatherOp : Qnn_IndexedOp<"gather", [{
    The axes of `indices` take the place of `axis`.}]> {
  let summary = "Picks entries of one axis by index";
  let arguments = !con(indexedArguments, (ins I64Attr:$axis));
  let assemblyFormat = "$input `,` $indices `axis` $axis" # functionalTypes;
  let hasFolder = 1;
}

def Qnn_GatherElementsOp : Qnn_IndexedOp<"gather_elements", [{
    The result has the shape of `indices`. Each element comes from the same
    position of the input, but for `axis`, where the index applies.}]> {
  let summary = "Picks each element by an index of its own";
  let arguments = !con(indexedArguments, (ins I64Attr:$axis));
  let assemblyFormat = "$input `,` $indices `axis` $axis" # functionalTypes;
}

def Qnn_GatherNdOp : Qnn_IndexedOp<"gather_nd", [{
    The last axis of `indices` holds positions on the input's axes after the
    first `batch_dims`, which the two operands share.}]> {
  let summary = "Picks slices by tuples of indices";
  let arguments = !con(indexedArguments, (ins I64Attr:$batch_dims));
  let assemblyFormat =
      "$input `,` $indices `batch_dims` $batch_dims" # functionalTypes;
}

class Qnn_ScatterOp<string mnemonic, string gather>
    : Qnn_Op<mnemonic, "StaysFloat", [
        AllElementTypesMatch<["input", "updates", "result"]>]> {
  let summary = "Writes to the places that `qnn." # gather # "` would read";
  let description = [{
    The result is the input, with each of `updates` combined with the element in
    its place, in order. `none` replaces the element. Indices are as in a gather.
  }];
  dag scatterOperands = (ins Qnn_PlainTensor:$input,
                             RankedTensorOf<[I32, I64]>:$indices,
                             Qnn_PlainTensor:$updates, Qnn_Update:$reduction);
  let results = (outs Qnn_PlainTensor:$result);
}

def Qnn_ScatterElementsOp : Qnn_ScatterOp<"scatter_elements", "gather_elements"> {
  let arguments = !con(scatterOperands, (ins I64Attr:$axis));
  let assemblyFormat = "operands `axis` $axis $reduction" # functionalTypes;
}

def Qnn_ScatterNdOp : Qnn_ScatterOp<"scatter_nd", "gather_nd"> {
  let arguments = scatterOperands;
  let assemblyFormat = "operands $reduction" # functionalTypes;
}
