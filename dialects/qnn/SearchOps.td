// Ops that list as many positions as they find. Included by QnnOps.td.

class Qnn_SearchOp<string mnemonic, int axis>
    : Qnn_Op<mnemonic, "StaysFloat", [Qnn_SearchOpInterface]> {
  let results = (outs 2DTensorOf<[I64]>:$result);
  let assemblyFormat = "operands (`padded` $padded^)?" # functionalTypes;
  code axisDeclaration = "static int64_t getFoundAxis() { return " # axis # "; }\n";
  let opDeclarations = axisDeclaration;
}

def Qnn_NonZeroOp : Qnn_SearchOp<"non_zero", 1> {
  let summary = "The positions of the true elements";
  let description = "The result has a row for each axis, and a column for each element.";
  let arguments = (ins Qnn_BoolTensor:$input, UnitAttr:$padded);
}

def Qnn_SuppressOp : Qnn_SearchOp<"suppress", 0> {
  let summary = "Non-maximum suppression";
  let description = [{
    `boxes` is `N x count x 4`, and `scores` is `N x classes x count`. For each
    image and class, it takes up to `limit` boxes, by falling score. It passes over
    a box whose score is not above `least_score`, or whose intersection over union
    with a box that it took is above `most_overlap`. Each row of the result holds
    an image, a class and a box.

    A box is two opposite corners, or with `centred` its centre and its size.
  }];
  let arguments = (ins 3DTensorOf<[F32]>:$boxes, 3DTensorOf<[F32]>:$scores,
                       0DTensorOf<[I64]>:$limit, 0DTensorOf<[F32]>:$most_overlap,
                       0DTensorOf<[F32]>:$least_score, UnitAttr:$centred,
                       UnitAttr:$padded);
  let opDeclarations = axisDeclaration # [{
    /// The rows that `padded` has for each class, if fewer than the boxes will do.
    ::std::optional<int64_t> findRoom();
  }];
}
