// Ops that make values, watch them, or change how they are stored. Included by
// QnnOps.td.

def Qnn_ConstantOp : Qnn_Op<"constant", "StaysFloat", [
    ConstantLike, Qnn_StoredRange]> {
  let summary = "A tensor known at compile time";
  let description = [{
    The value is `dense` or, for weights, a `dense_resource`. A quantized
    constant gives its stored integers, then its type.

    ```mlir
    %a = qnn.constant dense<[1.0, 2.0]> : tensor<2xf32>
    %b = qnn.constant dense<[2, 4]> : tensor<2xi8>
        as tensor<2x!quant.uniform<i8:f32, 0.5>>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Qnn_Tensor:$result);
  let assemblyFormat = "attr-dict custom<ConstantValue>($value, type($result))";
  let useCustomPropertiesEncoding = 1;
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Qnn_ShapeOfOp : Qnn_Op<"shape_of", "StaysFloat"> {
  let summary = "A tensor's dimensions";
  let arguments = (ins Qnn_Tensor:$input);
  let results = (outs 1DTensorOf<[I64]>:$result);
  let assemblyFormat = "$input" # unaryTypes;
  let hasFolder = 1;
}

class Qnn_ConversionOp<string mnemonic, Type from, Type to,
                       list<Trait> traits = []>
    : Qnn_Op<mnemonic, "Converts",
             !listconcat([Qnn_PermutableOpInterface], traits)> {
  let arguments = (ins from:$input);
  let results = (outs to:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let extraClassDefinition = [{
    ::mlir::FailureOr<Shape> $cppClass::inferShape() {
      return inferBroadcastShape(*this);
    }
  }];
}

def Qnn_QuantizeOp
    : Qnn_ConversionOp<"quantize", Qnn_FloatTensor, Qnn_QuantizedTensor> {
  let summary = "Rounds real values to integers";
  let description = [{
    Divides by the scale in f32, rounds ties to even, adds the zero point and
    saturates to the storage range. NaN gives the lowest stored value.
  }];
}

def Qnn_DequantizeOp
    : Qnn_ConversionOp<"dequantize", Qnn_QuantizedTensor, Qnn_FloatTensor> {
  let summary = "The real values that integers stand for";
  let description = "`(input - zero_point) * scale`, in f32.";
}

def Qnn_ReinterpretOp : Qnn_ConversionOp<"reinterpret",
    RankedTensorOf<[Qnn_Integer, Qnn_Quantized]>,
    RankedTensorOf<[Qnn_Integer, Qnn_Quantized]>, [Qnn_StoredRange]> {
  let summary = "Gives stored integers a scale, another scale, or none";
  let description = [{
    The integers stay as they are, so both types must store the same range. ONNX
    keeps quantized tensors as plain integers.
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Qnn_RequantizeOp : Qnn_Op<"requantize", "Converts", [
    Qnn_PermutableOpInterface, Qnn_StoredRange]> {
  let summary = "Moves values to another scale and zero point";
  let description = [{
    Multiplies `input - zp_in` by `scale_in / scale_out` in f32, rounds ties to
    even, adds `zp_out` and saturates to the result's storage range.

    ```mlir
    %y = qnn.requantize %x : tensor<4x!quant.uniform<i32:f32, 0.001>>
        to tensor<4x!quant.uniform<u8:f32, 0.1:128>>
    ```
  }];
  let arguments = (ins Qnn_QuantizedTensor:$input);
  let results = (outs Qnn_QuantizedTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Qnn_ObserveOp : Op<Qnn_Dialect, "observe", [MemoryEffects<[MemWrite]>]> {
  let summary = "Shows a tensor to the calibrator";
  let description = "Calibration adds these to its own copy of a graph.";
  let arguments = (ins Qnn_FloatTensor:$input, I64Attr:$index);
  let assemblyFormat = "$input `as` $index attr-dict `:` type($input)";
}
