// Elementwise ops on booleans and bits. Included by QnnOps.td.

class Qnn_ComparisonOp<string mnemonic, Type type = Qnn_NumberTensor>
    : Qnn_BinaryOp<mnemonic, "StaysFloat", type,
                   [SameOperandsElementType, Qnn_ComparesValues]> {
  let description = "Broadcasts as NumPy does. False if an operand is NaN.";
  let results = (outs Qnn_BoolTensor:$result);
}

def Qnn_EqualOp : Qnn_ComparisonOp<"equal", Qnn_PlainTensor> {
  let summary = "lhs == rhs";
}
def Qnn_LessOp : Qnn_ComparisonOp<"less"> { let summary = "lhs < rhs"; }
def Qnn_LessEqualOp : Qnn_ComparisonOp<"less_equal"> {
  let summary = "lhs <= rhs";
}

def Qnn_AndOp : Qnn_BinaryOp<"and", "StaysFloat", Qnn_BoolTensor> {
  let summary = "Logical and";
}
def Qnn_OrOp : Qnn_BinaryOp<"or", "StaysFloat", Qnn_BoolTensor> {
  let summary = "Logical or";
}
def Qnn_NotOp : Qnn_UnaryOp<"not", "StaysFloat", Qnn_BoolTensor> {
  let summary = "Logical not";
}

def Qnn_BitwiseOp
    : Qnn_BinaryOp<"bitwise", "StaysFloat", RankedTensorOf<[Qnn_Integer]>> {
  let summary = "Combines or shifts bits";
  let description = [{
    Broadcasts as NumPy does. A shift fills with zeros.

    ```mlir
    %y = qnn.bitwise xor %a, %b : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[Qnn_Integer]>:$lhs,
                       RankedTensorOf<[Qnn_Integer]>:$rhs, Qnn_BitFunction:$kind);
  let assemblyFormat = "$kind $lhs `,` $rhs" # functionalTypes;
}

def Qnn_WhereOp : Qnn_ElementwiseOp<"where", "StaysFloat", [
    AllElementTypesMatch<["if_true", "if_false", "result"]>,
    Qnn_ComparesValues]> {
  let summary = "condition ? if_true : if_false";
  let description = "Broadcasts as NumPy does.";
  let arguments = (ins Qnn_BoolTensor:$condition, Qnn_PlainTensor:$if_true,
                       Qnn_PlainTensor:$if_false);
  let results = (outs Qnn_PlainTensor:$result);
  let assemblyFormat = "operands" # functionalTypes;
}
