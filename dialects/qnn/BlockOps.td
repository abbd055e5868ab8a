// Layers whose weights have a scale for each block. Included by QnnOps.td.

class Qnn_BlockOp<string mnemonic, Type input> : Qnn_Op<mnemonic, "StaysFloat"> {
  let arguments = (ins
    input:$input, 2DTensorOf<[UI8]>:$values, 2DTensorOf<[UI16, F32]>:$scales,
    Optional<2DTensorOf<[UI8]>>:$zero_points,
    I64Attr:$bits, I64Attr:$block_size, I64Attr:$columns
  );
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat = [{
    $input `,` $values `,` $scales (`,` $zero_points^)?
    `bits` $bits `block` $block_size `columns` $columns
  }] # functionalTypes;
  let hasVerifier = 1;
}

def Qnn_BlockDenseOp : Qnn_BlockOp<"block_dense", Qnn_FloatTensor> {
  let summary = "`qnn.dense` with its weights in blocks";
  let description = [{
    The weights are a constant matrix with `columns` entries in a row. Each run of
    `block_size` of them, a power of two from 16 to 256, has an entry in `scales`
    and in `zero_points`. A weight is `scale * (value - zero_point)`. Values are
    unsigned, and have 4 or 8 `bits`. Two of 4 bits share a byte, with the first in
    its low half, and a row is filled up to whole blocks. Without `zero_points`,
    they are all `2^(bits - 1)`. A scale of 16 bits is the upper half of a float.

    A target may round the input to 8 bits. Each run of 32 entries, or each block
    if that is shorter, then gets the scale that maps its largest magnitude to 127.

    ```mlir
    %y = qnn.block_dense %x, %values, %scales bits 4 block 32 columns 64
        : (tensor<?x64xf32>, tensor<3x32xui8>, tensor<3x2xui16>) -> tensor<?x3xf32>
    ```
  }];
}

def Qnn_BlockGatherOp : Qnn_BlockOp<"block_gather", RankedTensorOf<[I32, I64]>> {
  let summary = "Picks rows of such weights by index, as `qnn.gather` does";
}
