// The kernel dialect.

#ifndef QOPT_DIALECTS_KERNEL_KERNELOPS_TD
#define QOPT_DIALECTS_KERNEL_KERNELOPS_TD

include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::qopt::kernel";
  let summary = "Fused kernels, and quantization arithmetic on scalars";
  let description = [{
    Sits beside linalg, below `qnn`. Shapes are static and integers signless.
    The scalar ops keep each change of scale in one piece inside
    `linalg.generic` bodies, where kernel matching can recognize it. The tensor
    ops are whole fused layers, which a target hands to a library or generates.
    One that is marked `generated` takes any view whose last axis is contiguous.
  }];
}

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits>;

def Kernel_Stored : AnyTypeOf<[I8, I16, I32]>;

class Kernel_Buffer<list<Type> types>
    : AnyTypeOf<[StaticShapeTensorOf<types>, StaticShapeMemRefOf<types>],
                "static tensor or memref", "::mlir::ShapedType">;

//===----------------------------------------------------------------------===//
// Scalar ops
//===----------------------------------------------------------------------===//

def Kernel_QuantizeOp : Kernel_Op<"quantize", [Pure]> {
  let summary = "clamp(round_even(input / scale) + zero_point, min, max)";
  let arguments = (ins F32:$input, F32:$scale, I32:$zero_point,
                       SI64Attr:$min, SI64Attr:$max);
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

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

class Kernel_DestinationOp<string mnemonic> : Kernel_Op<mnemonic, [
    DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let results = (outs Optional<AnyRankedTensor>:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }
    /// Whether the old contents of `init` matter.
    bool readsInit();
  }];
}

def Kernel_ConvOp : Kernel_DestinationOp<"conv"> {
  let summary = "Convolution with bias, residual sum, activation and rounding";
  let description = [{
    Channels are last. With no spatial axes this is a dense layer. An integer
    input is unsigned, its weights are signed, and padding reads as
    `input_zero_point`. Each output is computed in f32 as

    ```
    y = scales[o] * sum((x - input_zero_point) * w) + bias[o]
    y += sum_scale * (init - sum_zero_point)       // if sum_scale is present
    y = clamp(y, min, max) + zero_point
    ```

    An integer result is then rounded, ties to even, and saturated.
  }];
  let arguments = (ins
    Kernel_Buffer<[F32, I8]>:$input,
    Kernel_Buffer<[F32, I8, I32]>:$init,
    ElementsAttr:$weights,
    DenseF32ArrayAttr:$scales,
    DenseF32ArrayAttr:$bias,
    DenseI64ArrayAttr:$strides,
    DenseI64ArrayAttr:$dilations,
    DenseI64ArrayAttr:$pads,
    DefaultValuedAttr<I64Attr, "1">:$groups,
    DefaultValuedAttr<SI32Attr, "0">:$input_zero_point,
    OptionalAttr<F32Attr>:$sum_scale,
    DefaultValuedAttr<SI32Attr, "0">:$sum_zero_point,
    UnitAttr:$sum_unsigned,
    OptionalAttr<F32Attr>:$min,
    OptionalAttr<F32Attr>:$max,
    DefaultValuedAttr<SI32Attr, "0">:$zero_point,
    UnitAttr:$result_unsigned,
    UnitAttr:$generated
  );
  let assemblyFormat = [{
    $input `into` $init attr-dict `:` type($input) `,` type($init)
    (`->` type($result)^)?
  }];
}

def Kernel_MatMulOp : Kernel_DestinationOp<"matmul"> {
  let summary = "Product of `B x M x K` and `B x K x N` matrices";
  let description = [{
    Multiplies floats, or else unsigned by signed bytes, each minus its zero
    point, into 32 bits. With `rhs_transposed`, which only generated int8 kernels
    take, the right side is `B x N x K`.
  }];
  let arguments = (ins
    Kernel_Buffer<[F32, I8]>:$lhs, Kernel_Buffer<[F32, I8]>:$rhs,
    Kernel_Buffer<[F32, I32]>:$init,
    DefaultValuedAttr<SI32Attr, "0">:$lhs_zero_point,
    DefaultValuedAttr<SI32Attr, "0">:$rhs_zero_point,
    UnitAttr:$rhs_transposed, UnitAttr:$generated
  );
  let assemblyFormat = [{
    $lhs `,` $rhs `into` $init attr-dict `:` type($lhs) `,` type($rhs) `,`
    type($init) (`->` type($result)^)?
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

def Kernel_LaunchOp : Kernel_Op<"launch", [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Shares a loop among the threads";
  let description = [{
    Calls `task(buffers..., begin, end)` on parts of `[0, extent)`, and returns
    when all are done.
  }];
  let arguments = (ins FlatSymbolRefAttr:$task, Variadic<AnyMemRef>:$buffers,
                       I64Attr:$extent);
  let assemblyFormat = [{
    $task `(` $buffers `)` `over` $extent attr-dict `:` type($buffers)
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
  }];
  let arguments = (ins
    Arg<Variadic<AnyStaticShapeMemRef>, "", [MemRead]>:$inputs,
    Arg<Variadic<AnyStaticShapeMemRef>, "", [MemWrite]>:$outputs,
    StrAttr:$ptx, I64Attr:$capability, I64Attr:$arena_bytes,
    TypedArrayAttrBase<ElementsAttr, "constants">:$constants,
    StrArrayAttr:$kernels,
    TypedArrayAttrBase<DenseI64ArrayAttr, "arrays of i64">:$launches,
    StrArrayAttr:$messages, DenseI64ArrayAttr:$flags
  );
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// The entries of a launch before its addresses.
    static constexpr size_t kLaunchSizes = 3;
  }];
  let hasVerifier = 1;
}

#endif // QOPT_DIALECTS_KERNEL_KERNELOPS_TD
