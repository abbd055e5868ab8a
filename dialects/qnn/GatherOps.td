// Ops that pick elements by index. Included by QnnOps.td.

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
