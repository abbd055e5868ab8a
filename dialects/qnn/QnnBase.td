// The qnn dialect, its type constraints and the base class of its ops.

#ifndef QOPT_DIALECTS_QNN_QNNBASE_TD
#define QOPT_DIALECTS_QNN_QNNBASE_TD

include "dialects/qnn/QnnEnums.td"
include "dialects/qnn/QnnInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Qnn_Dialect : Dialect {
  let name = "qnn";
  let cppNamespace = "::qopt::qnn";
  let summary = "Neural network graphs, float and quantized";
  let description = [{
    One dialect holds a network before and after quantization. Element types
    tell the two apart: a `!quant.uniform` value `q` stands for the real number
    `scale * (q - zero_point)`. Storage is 2 to 16 bits, or signed 32 bits for
    accumulators, with one scale per tensor or one per index of an axis.

    Tensors are ranked and may have dynamic dimensions. Signless integers are
    signed. Window ops are channels-last unless marked `channels_first`.

    An op such as `qnn.dynamic_reshape` takes sizes as operands. Those that follow
    from constants and shapes are known once the function's arguments have static
    shapes. Any others must be integers, and must not be negative. A graph with
    such sizes, or with `qnn.choose` or `qnn.loop_end`, runs in
    [stages](../control-flow.md).

    Passes read these attributes on ops, and the first six on function
    arguments:

    | Attribute | Meaning |
    |---|---|
    | `qnn.name = "x"` | The tensor's name in the source model, and its key in a calibration table. Function results carry it too. |
    | `qnn.range = array<f32: -1.0, 2.0>` | The tensor's calibrated minimum and maximum. |
    | `qnn.chosen_range = array<f32: -1.0, 1.5>` | The part of that which a calibration method keeps in few bits. |
    | `qnn.channels = [array<f32: 9.0, 1.0>, array<f32: 4.0, 0.5>]` | The calibrated peak, then the root mean square, at each index of the last axis. Three more arrays may give the minimum, maximum and mean. |
    | `qnn.dims = ["batch", ""]` | What the source model calls the dynamic dimensions of an argument or result. |
    | `qnn.recipe = {weight_bits = 4}` | Keys of the [configuration](../configuration.md). Those of the function are the defaults. |
    | `qnn.further_results = [ {qnn.name = "i"} ]` | On an op with several results, the attributes above describe the first. This has those of each other result. |
    | `qnn.slice_step = 4` | Asks `qopt-slice-channel` to split this op. |
    | `qnn.rounded = [dense<3> : tensor<1x2xi8>, array<f32: 0.5>]` | A layer's weights, rounded ahead of time, and each filter's scale. `qopt-quantize` takes a filter's if it arrives at that scale too. |
    | `qnn.blocks = {values = ..., scales = ...}` | The same for 4-bit weights in blocks, with `zero_points`. They were multiplied by `factors`, if those are there, so the layer's input is to be divided. |
    | `qnn.weights_in_place` | On a function that is about to be lowered: float dense layers read their weights where they are, which is slower but needs no packed copy. |
    | `qnn.float_reason = "..."` | Why `qopt-quantize` left this op in float. |

    The module of a saved model has `qnn.format_version = #qnn.version<2>`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::quant::QuantDialect"
  ];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    void registerFormatVersion();
  }];
}

def Qnn_Quantized
    : Type<CPred<"::qopt::qnn::isSupportedQuantizedType($_self)">, "quantized">;
def Qnn_Integer : AnyTypeOf<[I8, UI8, I16, UI16, I32, UI32, I64, UI64], "integer">;

def Qnn_Tensor
    : RankedTensorOf<[F16, F32, F64, I1, Qnn_Integer, Qnn_Quantized]>;
def Qnn_PlainTensor : RankedTensorOf<[F16, F32, F64, I1, Qnn_Integer]>;
def Qnn_NumberTensor : RankedTensorOf<[F32, Qnn_Integer]>;
def Qnn_NumberOrQuantizedTensor
    : RankedTensorOf<[F32, Qnn_Integer, Qnn_Quantized]>;
def Qnn_BoolTensor : RankedTensorOf<[I1]>;
def Qnn_FloatTensor : RankedTensorOf<[F32]>;
def Qnn_QuantizedTensor : RankedTensorOf<[Qnn_Quantized]>;
def Qnn_RealTensor : RankedTensorOf<[F32, Qnn_Quantized]>;

def Qnn_SameOrAllQuantized : PredOpTrait<
    "operands and result have one element type, or are all quantized",
    CPred<"::qopt::qnn::hasSameOrAllQuantizedElements(&$_op)">>;
def Qnn_NoPerAxisScales : PredOpTrait<
    "quantized operands and result have one scale per tensor",
    CPred<"!::qopt::qnn::hasPerAxisElements(&$_op)">>;

// `rule` names a member of QuantizationRule.
class Qnn_BaseOp<string mnemonic, string rule, list<Trait> traits>
    : Op<Qnn_Dialect, mnemonic,
         !listconcat([Pure, Qnn_QuantizableOpInterface], traits)> {
  string unaryTypes = " attr-dict `:` type($input) `->` type($result)";
  string functionalTypes = " attr-dict `:` functional-type(operands, results)";
  code opDeclarations = "";
  code ruleDeclaration = [{
    static QuantizationRule getQuantizationRule() {
      return QuantizationRule::}] # rule # [{;
    }
  }];
}

// An op with one result.
class Qnn_Op<string mnemonic, string rule, list<Trait> traits = []>
    : Qnn_BaseOp<mnemonic, rule,
                 !listconcat([Qnn_ShapeInferenceOpInterface], traits)> {
  code shapeDeclaration = "::mlir::FailureOr<Shape> inferShape();\n";
  let extraClassDeclaration =
      shapeDeclaration # ruleDeclaration # opDeclarations;
}

// An op with several. The other rules each say how one result is quantized.
class Qnn_MultiResultOp<string mnemonic, list<Trait> traits = []>
    : Qnn_BaseOp<mnemonic, "StaysFloat", !listconcat([
        DeclareOpInterfaceMethods<Qnn_ShapeInferenceOpInterface, ["inferShapes"]>],
        traits)> {
  let extraClassDeclaration = ruleDeclaration # opDeclarations;
}

#endif // QOPT_DIALECTS_QNN_QNNBASE_TD
