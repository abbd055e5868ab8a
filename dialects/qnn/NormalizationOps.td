// Ops that normalize along an axis. Included by QnnOps.td.

def Qnn_BatchNormOp : Qnn_Op<"batch_norm", "StaysFloat", [Qnn_Permutable]> {
  let summary = "Batch normalization with fixed statistics";
  let description = [{
    `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with one entry of
    each vector per index of `axis`.

    ```mlir
    %y = qnn.batch_norm %x, %scale, %bias, %mean, %variance axis 3 epsilon 1.0e-5
        : (tensor<1x4x4x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>,
           tensor<2xf32>) -> tensor<1x4x4x2xf32>
    ```
  }];
  let arguments = (ins
    Qnn_FloatTensor:$input, 1DTensorOf<[F32]>:$scale, 1DTensorOf<[F32]>:$bias,
    1DTensorOf<[F32]>:$mean, 1DTensorOf<[F32]>:$variance, I64Attr:$axis,
    F32Attr:$epsilon
  );
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat =
      "operands `axis` $axis `epsilon` $epsilon" # functionalTypes;
  let opDeclarations = "static unsigned getNumPermutedOperands() { return 1; }";
}

def Qnn_SoftmaxOp : Qnn_Op<"softmax", "StaysFloat", [
    SameOperandsAndResultType, Qnn_Permutable]> {
  let summary = "exp(x - max) / sum(exp(x - max)) along an axis";
  let arguments = (ins Qnn_FloatTensor:$input, I64Attr:$axis);
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` type($result)";
}

def Qnn_LayerNormOp : Qnn_Op<"layer_norm", "StaysFloat"> {
  let summary = "Normalizes each slice by its own mean and variance";
  let description = [{
    `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with statistics over
    `axis` and all later axes. `scale` and `bias` broadcast to the input.
  }];
  let arguments = (ins Qnn_FloatTensor:$input, Qnn_FloatTensor:$scale,
                       Qnn_FloatTensor:$bias, I64Attr:$axis, F32Attr:$epsilon);
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat =
      "operands `axis` $axis `epsilon` $epsilon" # functionalTypes;
}
