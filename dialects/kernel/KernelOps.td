// The kernel dialect.

#ifndef QOPT_DIALECTS_KERNEL_KERNELOPS_TD
#define QOPT_DIALECTS_KERNEL_KERNELOPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::qopt::kernel";
  let summary = "Fused kernels, and quantization arithmetic on scalars";
  let description = [{
    Sits beside linalg, below `qnn`. Integers are signless. A shape is static, or
    follows from `kernel.size` ops and from the `qnn.sizes` of the arguments.
    The scalar ops keep each change of scale in one piece inside
    `linalg.generic` bodies, where kernel matching can recognize it. The tensor
    ops are whole fused layers, which a target hands to a library or generates.
    One that is marked `generated` takes any view whose last axis is contiguous.

    A layer's *epilogue* is a region of scalar ops that turns each sum into a
    result. Its arguments are the sum, an element of each operand listed after
    `with`, and the old element of `init`. Those operands have the result's rank,
    and broadcast along their axes of size 1.

    ```mlir
    %y = kernel.matmul %a, %b with(%scales : tensor<1x1x8xf32>) into %init
        : tensor<1x4x2xi8>, tensor<1x2x8xi8>, tensor<1x4x8xf32> -> tensor<1x4x8xf32>
        epilogue {
    ^bb0(%sum: i32, %scale: f32, %old: f32):
      %real = arith.sitofp %sum : i32 to f32
      %scaled = arith.mulf %real, %scale : f32
      kernel.yield %scaled : f32
    }
    ```
  }];
}

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits>;

def Kernel_Stored : AnyTypeOf<[I8, I16, I32]>;

class Kernel_Buffer<list<Type> types>
    : AnyTypeOf<[RankedTensorOf<types>, MemRefOf<types>],
                "tensor or memref", "::mlir::ShapedType">;

//===----------------------------------------------------------------------===//
// Scalar ops
//===----------------------------------------------------------------------===//

def Kernel_QuantizeOp : Kernel_Op<"quantize", [Pure]> {
  let summary = "clamp(round_even(input / scale) + zero_point, min, max)";
  let description = [{
    NaN gives `min`. `no_overflow` promises that the quotient is a number within
    2^30, which lets a kernel leave the clamp to a saturating instruction.
  }];
  let arguments = (ins F32:$input, F32:$scale, I32:$zero_point,
                       SI64Attr:$min, SI64Attr:$max, UnitAttr:$no_overflow);
  let results = (outs Kernel_Stored:$result);
  let assemblyFormat = [{
    operands `within` ` ` `[` $min `,` $max `]` attr-dict `:` type($result)
  }];
}

def Kernel_DequantizeOp : Kernel_Op<"dequantize", [Pure]> {
  let summary = "(input - zero_point) * scale";
  let arguments = (ins Kernel_Stored:$input, I32:$zero_point, F32:$scale,
                       UnitAttr:$is_unsigned);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    (`unsigned` $is_unsigned^)? $input `,` $zero_point `,` $scale attr-dict
    `:` type($input)
  }];
}

def Kernel_RequantizeOp : Kernel_Op<"requantize", [Pure]> {
  let summary = "Multiplies stored integers by a real number";
  let description = [{
    `clamp(round_even((input - input_zero_point) * multiplier) + zero_point,
    min, max)`, with the product in f32.
  }];
  let arguments = (ins Kernel_Stored:$input, I32:$input_zero_point,
                       F32:$multiplier, I32:$zero_point,
                       SI64Attr:$min, SI64Attr:$max, UnitAttr:$is_unsigned);
  let results = (outs Kernel_Stored:$result);
  let assemblyFormat = [{
    (`unsigned` $is_unsigned^)? $input `,` $input_zero_point `,` $multiplier `,`
    $zero_point `within` ` ` `[` $min `,` $max `]` attr-dict `:` type($input)
    `to` type($result)
  }];
}

def Kernel_LookupOp : Kernel_Op<"lookup", [Pure]> {
  let summary = "table[index], in an epilogue";
  let description = "An index outside the table gives its last entry.";
  let arguments = (ins I32:$index, ElementsAttr:$table);
  let results = (outs Kernel_Stored:$result);
  let assemblyFormat = "$index attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield", [
    Pure, ReturnLike, Terminator,
    ParentOneOf<["AttentionOp", "BlockDenseOp", "ConvOp", "MatMulOp"]>]> {
  let summary = "Gives the result of an epilogue";
  let arguments = (ins AnyTypeOf<[F32, Kernel_Stored]>:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

def Kernel_LayerOpInterface : OpInterface<"LayerOpInterface"> {
  let cppNamespace = "::qopt::kernel";
  let description = "A kernel that sums products, and may have an epilogue.";
  let methods = [
    InterfaceMethod<"The region, which may be empty.",
      "::mlir::Region &", "getEpilogue">,
    InterfaceMethod<"The further operands that the epilogue reads.",
      "::mlir::MutableOperandRange", "getExtrasMutable">,
    InterfaceMethod<"Where the results go, which is the last operand.",
      "::mlir::OpOperand &", "getInitMutable">,
    InterfaceMethod<"Whether the CPU generates this kernel.",
      "bool", "getGenerated">
  ];
  let extraClassDeclaration = [{
    ::mlir::OperandRange getExtras() { return getExtrasMutable(); }
    ::mlir::Value getInit() { return getInitMutable().get(); }
    /// Of the epilogue's first argument: f32, or i32 for a plain sum of
    /// products of integers.
    ::mlir::Type getSumType();
    /// The epilogue's argument for the old element of `init`.
    ::mlir::BlockArgument getOldResult() {
      return getEpilogue().getArguments().back();
    }
    ::mlir::Value getYielded() {
      return getEpilogue().front().getTerminator()->getOperand(0);
    }
  }];
}

def Kernel_ActivationAttr : I32EnumAttr<"Activation", "an activation of oneDNN", [
    I32EnumAttrCase<"Swish", 1, "swish">,
    I32EnumAttrCase<"HardSwish", 2, "hard_swish">,
    I32EnumAttrCase<"GeluErf", 3, "gelu_erf">,
    I32EnumAttrCase<"GeluTanh", 4, "gelu_tanh">]> {
  let cppNamespace = "::qopt::kernel";
}

class Kernel_DestinationOp<string mnemonic, list<Trait> traits = []>
    : Kernel_Op<mnemonic, !listconcat([
        DestinationStyleOpInterface,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>], traits)> {
  let results = (outs Optional<AnyRankedTensor>:$result);
  let hasVerifier = 1;
  code opDeclarations = "";
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }
    /// Whether the old contents of `init` matter.
    bool readsInit();
  }] # opDeclarations;
}

class Kernel_LayerOp<string mnemonic, list<Trait> traits = []>
    : Kernel_DestinationOp<mnemonic, !listconcat(
        [IsolatedFromAbove, Kernel_LayerOpInterface], traits)> {
  let regions = (region MaxSizedRegion<1>:$epilogue);
  let hasRegionVerifier = 1;
  string extrasAndInit =
      "(`with` `(` $extras^ `:` type($extras) `)`)? `into` $init";
  string resultAndEpilogue = "(`->` type($result)^)? (`epilogue` $epilogue^)?";
}

def Kernel_ConvOp : Kernel_LayerOp<"conv"> {
  let summary = "Convolution with an epilogue";
  let description = [{
    Channels are last. With no spatial axes this is a dense layer. An 8-bit input
    is unsigned. A 16-bit input, which only generated CPU kernels take, is signed.
    Weights are signed and as wide as the input, and padding reads as
    `input_zero_point`. The sums are `sum((x - input_zero_point) * w)`.

    In the place of an epilogue region it may have *post-ops*: the attributes
    that oneDNN can apply. Each output is then computed in f32 as

    ```
    y = scales[o] * sum + bias[o]
    y += sum_scale * (init - sum_zero_point)       // if sum_scale is present
    y = activation_scale * activation(y)           // if `then` names one
    y = clamp(y, min, max) + zero_point
    ```

    An integer result is then rounded, ties to even, and saturated. `swish` is
    `y * sigmoid(alpha * y)`, and `hard_swish` is
    `y * clamp(alpha * y + beta, 0, 1)`.

    `winograd` marks a layer for the runtime's Winograd kernel. Once its epilogue
    is compiled, `finish` names that task, and `with` lists the task's buffers.
  }];
  let arguments = (ins
    Kernel_Buffer<[F32, I8, I16]>:$input,
    Variadic<Kernel_Buffer<[F32, I8, I16, I32, I64]>>:$extras,
    Kernel_Buffer<[F32, I8, I16, I32]>:$init,
    ElementsAttr:$weights,
    DenseI64ArrayAttr:$strides,
    DenseI64ArrayAttr:$dilations,
    DenseI64ArrayAttr:$pads,
    DefaultValuedAttr<I64Attr, "1">:$groups,
    DefaultValuedAttr<SI32Attr, "0">:$input_zero_point,
    OptionalAttr<DenseF32ArrayAttr>:$scales,
    OptionalAttr<DenseF32ArrayAttr>:$bias,
    OptionalAttr<F32Attr>:$sum_scale,
    DefaultValuedAttr<SI32Attr, "0">:$sum_zero_point,
    UnitAttr:$sum_unsigned,
    OptionalAttr<Kernel_ActivationAttr>:$activation,
    OptionalAttr<F32Attr>:$alpha,
    OptionalAttr<F32Attr>:$beta,
    OptionalAttr<F32Attr>:$activation_scale,
    OptionalAttr<F32Attr>:$min,
    OptionalAttr<F32Attr>:$max,
    DefaultValuedAttr<SI32Attr, "0">:$zero_point,
    UnitAttr:$result_unsigned,
    UnitAttr:$generated,
    UnitAttr:$winograd,
    OptionalAttr<FlatSymbolRefAttr>:$finish
  );
  let opDeclarations = [{
    bool hasWords() { return getWeights().getElementType().isInteger(16); }
  }];
  let assemblyFormat = "$input " # extrasAndInit # " (`then` $activation^)?" #
      " attr-dict `:` type($input) `,` type($init) " # resultAndEpilogue;
}

def Kernel_MatMulOp : Kernel_LayerOp<"matmul"> {
  let summary = "Product of `B x M x K` and `B x K x N` matrices";
  let description = [{
    Multiplies floats, or else unsigned by signed bytes, each minus its zero
    point, into 32 bits. With no epilogue, those sums are the results. With
    `rhs_transposed`, which only generated kernels take, the right side is
    `B x N x K`. On the CPU it must then be bytes.
  }];
  let arguments = (ins
    Kernel_Buffer<[F32, I8]>:$lhs, Kernel_Buffer<[F32, I8]>:$rhs,
    Variadic<Kernel_Buffer<[F32, I8, I16, I32]>>:$extras,
    Kernel_Buffer<[F32, I8, I16, I32]>:$init,
    DefaultValuedAttr<SI32Attr, "0">:$lhs_zero_point,
    DefaultValuedAttr<SI32Attr, "0">:$rhs_zero_point,
    UnitAttr:$rhs_transposed, UnitAttr:$generated
  );
  let assemblyFormat = "$lhs `,` $rhs " # extrasAndInit #
      " attr-dict `:` type($lhs) `,` type($rhs) `,` type($init) " #
      resultAndEpilogue;
}

def Kernel_AttentionOp : Kernel_LayerOp<"attention", [AttrSizedOperandSegments]> {
  let summary = "`qnn.attention` on stored values, without its matrix of scores";
  let description = [{
    This kernel is always generated. All operands have one rank, and a mask of
    bytes holds booleans. `zero_points` and `are_unsigned` describe the query, the
    key and the value. `scale` includes the scales of the first two.

    If the value is integers, each weight is multiplied by `levels` and rounded. Keys
    are taken in blocks, and a weight is relative to the greatest score up to the
    end of its block. The epilogue gets the finished result, in f32.

    `axes` has a permutation for each of the query, the key, the value and `init`.
    It lists the operand's axes in the order that `qnn.attention` has them, and
    must leave the last axis in place.
  }];
  let arguments = (ins
    Kernel_Buffer<[F32, I8, I16]>:$query, Kernel_Buffer<[F32, I8, I16]>:$key,
    Kernel_Buffer<[F32, I8, I16]>:$value,
    Variadic<Kernel_Buffer<[F32, I8]>>:$masks,
    Variadic<Kernel_Buffer<[F32, I8, I16, I32]>>:$extras,
    Kernel_Buffer<[F32, I8, I16, I32]>:$init,
    F32Attr:$scale, F32Attr:$fill, F32Attr:$value_scale,
    ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<3>]>:$zero_points,
    ConfinedAttr<DenseBoolArrayAttr, [DenseArrayCount<3>]>:$are_unsigned,
    OptionalAttr<F32Attr>:$levels,
    OptionalAttr<TypedArrayAttrBase<DenseI64ArrayAttr, "arrays of i64">>:$axes,
    UnitAttr:$safe
  );
  let assemblyFormat = "$query `,` $key `,` $value " #
      "(`masks` `(` $masks^ `:` type($masks) `)`)? " # extrasAndInit #
      " attr-dict `:` type($query) `,` type($key) `,` type($value) `,` " #
      "type($init) " # resultAndEpilogue;
  let opDeclarations = [{
    static bool getGenerated() { return true; }
    /// Its entry of `axes`, or else the identity.
    ::llvm::SmallVector<int64_t> getAxesOf(::mlir::OpOperand &operand);
    /// Its shape, in that order.
    ::llvm::SmallVector<int64_t> getOrderedShape(::mlir::OpOperand &operand);
  }];
}

def Kernel_BlockDenseOp : Kernel_LayerOp<"block_dense", [AttrSizedOperandSegments]> {
  let summary = "`qnn.block_dense` of a matrix, on packed weights";
  let description = [{
    The weights are in panels of 16 rows. `scales` and `zero_points` are
    `panels x blocks x 16`, and a scale of 16 bits is the upper half of a float.
    `values` is `panels x steps x 16 x 4`. With 8 bits, a step holds four columns.
    With 4 bits, it holds four in the low halves of its bytes, and the next four in
    the high halves.

    The input is rounded to 8 bits, and the epilogue gets real sums. Only the CPU
    has this kernel, and always generates it.
  }];
  let arguments = (ins
    Kernel_Buffer<[F32]>:$input, Kernel_Buffer<[I8]>:$values,
    Kernel_Buffer<[F32, I16]>:$scales, Optional<Kernel_Buffer<[I8]>>:$zero_points,
    Variadic<Kernel_Buffer<[F32, I8, I16, I32]>>:$extras,
    Kernel_Buffer<[F32, I8, I16, I32]>:$init,
    I64Attr:$bits, I64Attr:$block_size
  );
  let assemblyFormat = "$input `,` $values `,` $scales " #
      "(`,` $zero_points^ `:` type($zero_points))? " # extrasAndInit #
      " attr-dict `:` type($input) `,` type($values) `,` type($scales) `,` " #
      "type($init) " # resultAndEpilogue;
  let opDeclarations = [{
    static constexpr int64_t kPanelRows = 16, kStepBytes = 4;
    static bool getGenerated() { return true; }
  }];
}

def Kernel_ShuffleOp : Kernel_DestinationOp<"shuffle"> {
  let summary = "Selects along the last axis: `init[..., i] = input[..., indices[i]]`";
  let description = "Only the CPU has this kernel, and always generates it.";
  let arguments = (ins
    Kernel_Buffer<[F32, I8, I16, I32]>:$input,
    Kernel_Buffer<[F32, I8, I16, I32]>:$init,
    DenseI64ArrayAttr:$indices
  );
  let assemblyFormat = [{
    $input $indices `into` $init attr-dict `:` type($input) `,` type($init)
    (`->` type($result)^)?
  }];
}

def Kernel_RecurrentOp : Kernel_DestinationOp<"recurrent", [AttrSizedOperandSegments]> {
  let summary = "`qnn.recurrent`, with its weights as attributes";
  let description = [{
    Weights of bytes have one of `scales` for each row. Only the CPU has this
    kernel, and always generates it.
  }];
  let arguments = (ins
    Kernel_Buffer<[F32]>:$gates, Kernel_Buffer<[F32]>:$initial,
    Optional<Kernel_Buffer<[I32]>>:$lengths, Optional<Kernel_Buffer<[F32]>>:$diagonal,
    Kernel_Buffer<[F32]>:$init,
    ElementsAttr:$weights, DenseF32ArrayAttr:$scales,
    StrArrayAttr:$activations, DenseF32ArrayAttr:$alphas, DenseF32ArrayAttr:$betas,
    OptionalAttr<F32Attr>:$clip, UnitAttr:$input_forget, UnitAttr:$reverse
  );
  let assemblyFormat = [{
    $gates `,` $initial (`lengths` $lengths^)? (`diagonal` $diagonal^)? `into` $init
    attr-dict `:` functional-type(operands, results)
  }];
}

def Kernel_LoopsOp : Kernel_DestinationOp<"loops", [IsolatedFromAbove, NoTerminator]> {
  let summary = "The loops of an op that linalg cannot express";
  let description = [{
    The body runs once for each of `jobs`, which threads may share. Its arguments
    are the operands, then a buffer with each number of elements in `scratch`, and
    last the job's index. Each buffer is flat, and its type has no size. The numbers
    are formulas, as in `kernel.size`.

    With `updates`, the body reads what `init` held. `title` says what the op is,
    for profiles and errors. Only the CPU runs this op.
  }];
  let arguments = (ins Variadic<AnyShaped>:$inputs, AnyShaped:$init, StrAttr:$title,
                       StrAttr:$jobs, StrArrayAttr:$scratch, UnitAttr:$updates);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $title `(` $inputs `)` `into` $init attr-dict
    `:` functional-type(operands, results) $body
  }];
}

def Kernel_ObserveOp : Kernel_Op<"observe", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Passes a tensor to the runtime's observer";
  let arguments = (ins Kernel_Buffer<[F32]>:$input, I64Attr:$index);
  let assemblyFormat = "$input `as` $index attr-dict `:` type($input)";
}

def Kernel_MarkOp : Kernel_Op<"mark", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Tells the runtime's observer how far the run has got";
  let arguments = (ins I64Attr:$index);
  let assemblyFormat = "$index attr-dict";
}

def Kernel_SizeOp : Kernel_Op<"size", [Pure]> {
  let summary = "A number that follows from the dimensions of the model's inputs";
  let description = [{
    The formula is a sum of products of integers, dimensions and quotients, which
    are rounded down. `d5` is the sixth of all the inputs' dimensions, and so is
    `n5`, which marks it as a batch. The op has no operands, so any task can hold
    it. `qopt-lower-sizes` has the runtime compute it before each run.

    ```mlir
    %pixels = kernel.size "n0*((d1+1)/2)*((d2+1)/2)"
    ```
  }];
  let arguments = (ins StrAttr:$formula);
  let results = (outs Index:$result);
  let assemblyFormat = "$formula attr-dict";
  let hasVerifier = 1;
}

def Kernel_ReshapeOp : Kernel_Op<"reshape", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Gives the same elements another shape, where either shape is open";
  let description = [{
    `sizes` has a formula for each axis. Unlike `tensor.expand_shape` and
    `tensor.collapse_shape`, it folds by those formulas, so any axes may be open.
  }];
  let arguments = (ins AnyRankedTensor:$input, StrArrayAttr:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input `to` $sizes attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Kernel_LaunchOp : Kernel_Op<"launch", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Shares a loop among the threads";
  let description = [{
    Calls `task(buffers..., begin, end)` on parts of `[0, extent)`, and returns
    when all are done. `extent` is multiplied by `times`, if that is given. If
    the product is below `least`, the calling thread does it all.
  }];
  let arguments = (ins FlatSymbolRefAttr:$task, Variadic<AnyMemRef>:$buffers,
                       I64Attr:$extent, Optional<Index>:$times,
                       OptionalAttr<I64Attr>:$least);
  let assemblyFormat = [{
    $task `(` $buffers `)` `over` $extent (`times` $times^)? attr-dict `:` type($buffers)
  }];
}

def Kernel_GraphOp : Kernel_Op<"graph", [AttrSizedOperandSegments]> {
  let summary = "Runs a list of kernels on the GPU";
  let description = [{
    Copies `inputs` to the GPU, launches `kernels` of `ptx` in order, and copies
    `outputs` back. An address is a pair: the number of a buffer, and an offset
    in bytes. The buffers are the inputs, the outputs, the arena and the
    constants.

    Each of `launches` holds the blocks, threads and shared bytes, and then the
    address of each argument. `flags` has the address of a boolean for each of
    `messages`; the run fails with the first whose boolean ends up false.

    With open shapes, `sizes` is the list of `qopt-lower-sizes`, and `port_bytes`
    has the size of each input and output. Any number of bytes or of blocks, and
    any offset, may then be `-1 - p` for entry `p` of that list. An argument in
    buffer -1 is its offset alone.

    `details` has a dictionary for each launch. Every key is optional.

    | Key | Value |
    |---|---|
    | `layer` | The name of the source layer |
    | `choice` | The problem that it solves, a space, and its tile |
    | `multiply_adds`, `bytes` | Its work; other types count as the int8 work of equal time |
    | `overlaps` | Present if it may start early, and then waits for the launch before it |
    | `team` | Its blocks loop over tiles, so any multiple of this many will do |
    | `tensor_map` | A `TensorMapDescriptor` of `lib/runtime/Abi.h` |
  }];
  let arguments = (ins
    Arg<Variadic<AnyStaticShapeMemRef>, "", [MemRead]>:$inputs,
    Arg<Variadic<AnyStaticShapeMemRef>, "", [MemWrite]>:$outputs,
    Arg<Optional<MemRefOf<[I64]>>, "", [MemRead]>:$sizes,
    StrAttr:$ptx, I64Attr:$capability, I64Attr:$arena_bytes,
    TypedArrayAttrBase<ElementsAttr, "constants">:$constants,
    StrArrayAttr:$kernels,
    TypedArrayAttrBase<DenseI64ArrayAttr, "arrays of i64">:$launches,
    StrArrayAttr:$messages, DenseI64ArrayAttr:$flags,
    OptionalAttr<DenseI64ArrayAttr>:$port_bytes,
    OptionalAttr<DictArrayAttr>:$details
  );
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    (`sizes` `(` $sizes^ `:` type($sizes) `)`)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// The entries of a launch before its addresses.
    static constexpr size_t kLaunchSizes = 3;
    /// The keys of `details`.
    static constexpr ::llvm::StringLiteral kLayer = "layer", kChoice = "choice",
        kMultiplyAdds = "multiply_adds", kBytes = "bytes", kOverlaps = "overlaps",
        kTeam = "team", kTensorMap = "tensor_map";
  }];
  let hasVerifier = 1;
}

#endif // QOPT_DIALECTS_KERNEL_KERNELOPS_TD
