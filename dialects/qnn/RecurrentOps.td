// Recurrent layers. Included by QnnOps.td.

def Qnn_RecurrentOp : Qnn_Op<"recurrent", "StaysFloat", [AttrSizedOperandSegments]> {
  let summary = "The steps of one direction of an LSTM, a GRU or a plain RNN";
  let description = [{
    `gates` is `T x B x (G * H)`: what the input and the biases add to each gate,
    which an ordinary dense layer computes for all steps at once. The constant
    `weights`, `(G * H) x H`, multiply the hidden state. `G` is 4 for an LSTM, 3
    for a GRU and 1 for an RNN. The order of the gates, the formulas and the
    attributes are ONNX's, but each of `activations` has an alpha and a beta.

    `initial` is `S x B x H`: the hidden state, and for an LSTM the cell. The
    result is `(T + S) x B x H`: the outputs, and then the last state. A sequence
    ends at its entry of `lengths`, and has zeros from there on.

    For an LSTM, `diagonal` holds the peepholes. For a GRU it selects
    `linear_before_reset`, and holds the bias that the reset gate multiplies.

    With int8 weights, each step rounds each hidden state to 8 bits, on a scale
    that follows from its largest magnitude.

    ```mlir
    %y = qnn.recurrent %gates, %weights, %initial
        {activations = ["Tanh"], alphas = array<f32: 0.0>, betas = array<f32: 0.0>}
        : (tensor<5x1x8xf32>, tensor<8x8xf32>, tensor<1x1x8xf32>) -> tensor<6x1x8xf32>
    ```
  }];
  let arguments = (ins
    3DTensorOf<[F32]>:$gates, 2DTensorOf<[F32, Qnn_Quantized]>:$weights,
    3DTensorOf<[F32]>:$initial, Optional<1DTensorOf<[I32]>>:$lengths,
    Optional<1DTensorOf<[F32]>>:$diagonal,
    StrArrayAttr:$activations, DenseF32ArrayAttr:$alphas, DenseF32ArrayAttr:$betas,
    OptionalAttr<F32Attr>:$clip, UnitAttr:$input_forget, UnitAttr:$reverse
  );
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat = [{
    $gates `,` $weights `,` $initial (`lengths` $lengths^)? (`diagonal` $diagonal^)?
  }] # functionalTypes;
  let hasVerifier = 1;
}
