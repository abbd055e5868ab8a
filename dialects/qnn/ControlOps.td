// Ops that decide which others run. Included by QnnOps.td.

def Qnn_Condition
    : Type<0DTensorOf<[I1]>.predicate, "boolean scalar", "::mlir::RankedTensorType">,
      BuildableType<"::mlir::RankedTensorType::get({}, $_builder.getI1Type())">;

def Qnn_ChooseOp : Qnn_MultiResultOp<"choose", [
    Qnn_ControlsFlow, SameVariadicOperandSize]> {
  let summary = "Computes one of two lists of tensors";
  let description = [{
    The ops that only `if_true` needs are a *branch*, and run only if the
    condition holds. Likewise for `if_false`. The two may differ in their sizes,
    but not in their ranks. `id` tells the control ops of a function apart.

    ```mlir
    %y = qnn.choose 0 if %c then(%a : tensor<2xf32>) else(%b : tensor<3xf32>)
        -> tensor<?xf32>
    ```
  }];
  let arguments = (ins Qnn_Condition:$condition, Variadic<Qnn_PlainTensor>:$if_true,
                       Variadic<Qnn_PlainTensor>:$if_false, I64Attr:$id);
  let results = (outs Variadic<Qnn_PlainTensor>:$outputs);
  let assemblyFormat = [{
    $id `if` $condition `then` `(` $if_true `:` type($if_true) `)`
    `else` `(` $if_false `:` type($if_false) `)` attr-dict `->` type($outputs)
  }];
  let opDeclarations = [{
    ::mlir::OperandRange getBranch(bool holds) {
      return holds ? getIfTrue() : getIfFalse();
    }
  }];
}

def Qnn_LoopBeginOp : Qnn_Op<"loop_begin", "StaysFloat", [
    Qnn_ControlsFlow, SameOperandsAndResultElementType]> {
  let summary = "A tensor that a loop carries";
  let description = [{
    It is `input` in the first pass, and then what `qnn.loop_end` gives it. The
    dimensions that may change are dynamic in the result.
  }];
  let arguments = (ins Qnn_PlainTensor:$input, I64Attr:$id);
  let results = (outs Qnn_PlainTensor:$result);
  let assemblyFormat = "$id `from` $input" # unaryTypes;
}

def Qnn_LoopEndOp : Qnn_MultiResultOp<"loop_end", [
    Qnn_ControlsFlow, AttrSizedOperandSegments]> {
  let summary = "Repeats the ops that lead to it";
  let description = [{
    The ops that only the operands after `enters` need are the loop's *body*. If
    `enters` holds, the body runs, and then again as long as it gives a true
    `repeats`. Each of `carried` comes from a `qnn.loop_begin`, and gets the value
    of its entry in `next` after each pass. Nothing outside the body may read one.

    The results are the last values of `carried`, and then for each of `stacked`
    the values of all passes, along a new first axis.

    ```mlir
    %x = qnn.loop_begin 0 from %start : tensor<f32> -> tensor<f32>
    %half = qnn.mul %x, %factor : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %more = qnn.less %limit, %half : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %last, %all = qnn.loop_end 1 if %true while %more carry(%x : tensor<f32>)
        next(%half : tensor<f32>) stack(%x : tensor<f32>) -> tensor<f32>, tensor<?xf32>
    ```
  }];
  let arguments = (ins Qnn_Condition:$enters, Qnn_Condition:$repeats,
                       Variadic<Qnn_PlainTensor>:$carried,
                       Variadic<Qnn_PlainTensor>:$next,
                       Variadic<Qnn_PlainTensor>:$stacked, I64Attr:$id);
  let results = (outs Variadic<Qnn_PlainTensor>:$outputs);
  let assemblyFormat = [{
    $id `if` $enters `while` $repeats `carry` `(` $carried `:` type($carried) `)`
    `next` `(` $next `:` type($next) `)`
    (`stack` `(` $stacked^ `:` type($stacked) `)`)? attr-dict `->` type($outputs)
  }];
}

def Qnn_RequireOp : Qnn_MovementOp<"require"> {
  let summary = "Passes a tensor on, or fails with `message` unless a condition holds";
  let arguments = (ins Qnn_Tensor:$input, Qnn_Condition:$condition, StrAttr:$message);
  let assemblyFormat = "$input `if` $condition `else` $message" # unaryTypes;
  let hasFolder = 1;
}
