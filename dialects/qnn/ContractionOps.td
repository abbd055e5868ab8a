// Ops that sum products. Included by QnnOps.td.

class Qnn_ContractionOp<string mnemonic, list<Trait> traits = []>
    : Qnn_Op<mnemonic, "Accumulates", !listconcat([
        Qnn_SameOrAllQuantized, Qnn_StoredRange,
        DeclareOpInterfaceMethods<Qnn_ContractionOpInterface>], traits)> {
  let results = (outs Qnn_RealTensor:$result);
  let hasVerifier = 1;
}

def Qnn_ConvOp : Qnn_ContractionOp<"conv", [
    Qnn_BiasOpInterface,
    DeclareOpInterfaceMethods<Qnn_WindowOpInterface, ["getNeutralFill"]>]> {
  let summary = "Convolution over one to three spatial axes";
  let description = [{
    The input is `N x spatial x C` and the weights `O x window x C/groups`; with
    `channels_first` they are `N x C x spatial` and `O x C/groups x window`.
    `groups = C` is a depthwise convolution. `pads` lists the amounts before each
    spatial axis, then those after; padding is the real number 0.

    Quantized, it sums `(x - zp_x) * (w - zp_w)` exactly in 32 bits. That
    *accumulator* has the scale `scale_x * scale_w`, per output channel if the
    weights have one. A bias or a result of another scale is requantized.

    ```mlir
    %y = qnn.conv %x, %w, %b strides [2, 2] pads [1, 1, 0, 0]
        : (tensor<1x8x8x4xf32>, tensor<16x3x3x4xf32>, tensor<16xf32>)
        -> tensor<1x4x4x16xf32>
    ```
  }];
  let arguments = (ins
    Qnn_RealTensor:$input, Qnn_RealTensor:$weights,
    Optional<Qnn_RealTensor>:$bias,
    OptionalAttr<DenseI64ArrayAttr>:$strides,
    OptionalAttr<DenseI64ArrayAttr>:$dilations,
    OptionalAttr<DenseI64ArrayAttr>:$pads,
    OptionalAttr<I64Attr>:$groups,
    UnitAttr:$channels_first
  );
  let assemblyFormat = [{
    $input `,` $weights (`,` $bias^)?
    oilist(`strides` custom<List>($strides)
           | `dilations` custom<List>($dilations) | `pads` custom<List>($pads)
           | `groups` $groups | `channels_first` $channels_first)
  }] # functionalTypes;
  let opDeclarations = [{
    int64_t getNumGroups() { return getGroups().value_or(1); }
  }];
}

def Qnn_DenseOp : Qnn_ContractionOp<"dense", [Qnn_BiasOpInterface]> {
  let summary = "Fully connected layer";
  let description = [{
    `y[..., o] = sum_k x[..., k] * w[o, k] + b[o]`. Quantized, it accumulates
    like `qnn.conv`.

    ```mlir
    %y = qnn.dense %x, %w : (tensor<?x8xf32>, tensor<3x8xf32>) -> tensor<?x3xf32>
    ```
  }];
  let arguments = (ins Qnn_RealTensor:$input, Qnn_RealTensor:$weights,
                       Optional<Qnn_RealTensor>:$bias);
  let assemblyFormat = "$input `,` $weights (`,` $bias^)?" # functionalTypes;
}

def Qnn_MatMulOp : Qnn_ContractionOp<"matmul"> {
  let summary = "Matrix product";
  let description = [{
    Multiplies `... x M x K` by `... x K x N`, broadcasting the leading axes.
    Quantized, it accumulates like `qnn.conv`, with `rhs` as the weights.
  }];
  let arguments = (ins Qnn_RealTensor:$lhs, Qnn_RealTensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs" # functionalTypes;
}
