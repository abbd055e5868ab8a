// Ops that combine the elements along some axes. Included by QnnOps.td.

class Qnn_ReduceOp<string mnemonic, Type type = Qnn_NumberOrQuantizedTensor,
                   Trait range = Qnn_StoredRangeOpInterface>
    : Qnn_Op<mnemonic, "StaysFloat", [
        SameOperandsAndResultElementType, Qnn_NoPerAxisScales, Qnn_Permutable,
        range]> {
  let description = "Each of `axes` has size 1 in the result.";
  let arguments = (ins type:$input, DenseI64ArrayAttr:$axes);
  let results = (outs type:$result);
  let assemblyFormat = "$input `axes` $axes" # unaryTypes;
  let extraClassDefinition = [{
    ::mlir::FailureOr<Shape> $cppClass::inferShape() {
      return inferReducedShape(*this, getAxes());
    }
    void $cppClass::permuteAxes(::llvm::ArrayRef<int64_t> permutation) {
      setAxes(moveAxes(getAxes(), permutation));
    }
  }];
}

def Qnn_ReduceSumOp
    : Qnn_ReduceOp<"reduce_sum", Qnn_NumberOrQuantizedTensor, Qnn_StoredRange> {
  let summary = "Sum";
  let description = [{
    Each of `axes` has size 1 in the result. Quantized, it works on 32 bits with
    no zero point.
  }];
  let hasVerifier = 1;
}
def Qnn_ReduceMeanOp : Qnn_ReduceOp<"reduce_mean", Qnn_RealTensor> {
  let summary = "Mean";
  let description = [{
    Each of `axes` has size 1 in the result. Quantized, it sums in 32 bits and
    divides with ties away from zero.
  }];
}
def Qnn_ReduceMaxOp : Qnn_ReduceOp<"reduce_max"> {
  let summary = "Largest value";
}
def Qnn_ReduceMinOp : Qnn_ReduceOp<"reduce_min"> {
  let summary = "Smallest value";
}

def Qnn_ReduceProdOp : Qnn_ReduceOp<"reduce_prod", Qnn_NumberTensor> {
  let summary = "Product";
}

class Qnn_ArgOp<string mnemonic, string extreme>
    : Qnn_Op<mnemonic, "StaysFloat", [Qnn_Permutable, Qnn_ComparesValues]> {
  let summary = "Index of the " # extreme # " value along an axis";
  let description = [{
    The axis has size 1 in the result. Of equal values the first counts, or the
    last with `last`. NaN is the }] # extreme # [{ value.
  }];
  let arguments = (ins Qnn_NumberTensor:$input, I64Attr:$axis, UnitAttr:$last);
  let results = (outs RankedTensorOf<[I64]>:$result);
  let assemblyFormat = "$input `axis` $axis (`last` $last^)?" # unaryTypes;
  let extraClassDefinition = [{
    ::mlir::FailureOr<Shape> $cppClass::inferShape() {
      return inferIndexShape(*this, getAxisAttr().getInt());
    }
    void $cppClass::permuteAxes(::llvm::ArrayRef<int64_t> permutation) {
      setAxis(moveAxes(getAxisAttr().getInt(), permutation)[0]);
    }
  }];
}

def Qnn_ArgMaxOp : Qnn_ArgOp<"arg_max", "largest">;
def Qnn_ArgMinOp : Qnn_ArgOp<"arg_min", "smallest">;

class Qnn_ScanOp<string mnemonic, string total>
    : Qnn_Op<mnemonic, "StaysFloat", [SameOperandsAndResultType, Qnn_Permutable]> {
  let summary = "Running " # total # " along an axis";
  let description = [{
    `exclusive` leaves each element out of its own }] # total # [{, and `reverse`
    starts from the end.
  }];
  let arguments = (ins Qnn_NumberTensor:$input, I64Attr:$axis,
                       UnitAttr:$exclusive, UnitAttr:$reverse);
  let results = (outs Qnn_NumberTensor:$result);
  let assemblyFormat = [{
    $input `axis` $axis oilist(`exclusive` $exclusive | `reverse` $reverse)
    attr-dict `:` type($result)
  }];
  let extraClassDefinition = [{
    ::mlir::FailureOr<Shape> $cppClass::inferShape() {
      if (failed(inferReducedShape(*this, getAxisAttr().getInt())))
        return ::mlir::failure();
      return Shape(getInput().getType().getShape());
    }
    void $cppClass::permuteAxes(::llvm::ArrayRef<int64_t> permutation) {
      setAxis(moveAxes(getAxisAttr().getInt(), permutation)[0]);
    }
  }];
}

def Qnn_CumSumOp : Qnn_ScanOp<"cum_sum", "sum">;
def Qnn_CumProdOp : Qnn_ScanOp<"cum_prod", "product">;
