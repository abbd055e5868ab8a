// ONNX operators that map each element on its own.

#include "lib/onnx/Operators.h"

#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

static Value importClip(NodeImporter &node) {
  Value result = node.getInput(0);
  Value min = node.getInput(1), max = node.getInput(2);
  std::optional<double> low = min ? getScalar(min) : -HUGE_VAL;
  std::optional<double> high = max ? getScalar(max) : HUGE_VAL;
  if (!min && !max)
    return result;
  if (low && high && getElementTypeOrSelf(result).isF32())
    return node.create<qnn::ClipOp>(result, APFloat(*low), APFloat(*high));
  if (min)
    result = node.create<qnn::MaxOp>(result, node.createReshape(min, {}));
  if (max)
    result = node.create<qnn::MinOp>(result, node.createReshape(max, {}));
  return result;
}

static Value importCast(NodeImporter &node) {
  int64_t dataType = node.getInt("to", 0);
  Type type = getElementType(dataType, node.builder.getContext());
  if (!type)
    return node.fail("casts to the unsupported type " +
                     getDataTypeName(dataType));
  // Floats are held as f32, but a cast to 16 bits still rounds.
  Type f32 = node.builder.getF32Type();
  Value result = node.createCast(node.getInput(0), type.isF64() ? f32 : type);
  return type.isF16() || type.isBF16() ? node.createCast(result, f32) : result;
}

static Value importCastLike(NodeImporter &node) {
  return node.createCast(node.getInput(0),
                         getElementTypeOrSelf(node.getInput(1)));
}

static Value importIdentity(NodeImporter &node) { return node.getInput(0); }

static Value importDropout(NodeImporter &node) {
  if (Value training = node.getInput(2); training && getScalar(training) != 0.0)
    return node.fail("needs 'training_mode' to be the constant false");
  node.furtherOutputs = {node.create<qnn::BroadcastOp>(
      node.createScalar(1, node.builder.getI1Type()),
      node.createShapeOf(node.getInput(0)))};
  return node.getInput(0);
}

static Value importGelu(NodeImporter &node) {
  StringRef form = node.getString("approximate", "none");
  if (form != "none" && form != "tanh")
    return node.fail("has the unknown approximation '" + form + "'");
  return node.create<qnn::GeluOp>(node.getInput(0), form == "tanh");
}

static Value importReciprocal(NodeImporter &node) {
  return node.create<qnn::DivOp>(node.createScalar(1), node.getInput(0));
}

/// Norms and GELU use small whole exponents, for which products are faster.
static Value importPow(NodeImporter &node) {
  Value base = node.getInput(0), exponent = node.getInput(1);
  std::optional<double> power = getScalar(exponent);
  if ((power != 2.0 && power != 3.0) || getRank(exponent) > getRank(base))
    return node.create<qnn::PowOp>(base, exponent);
  Value square = node.create<qnn::MulOp>(base, base);
  return power == 2.0 ? square : node.create<qnn::MulOp>(square, base);
}

static Value importMod(NodeImporter &node) {
  Value dividend = node.getInput(0), divisor = node.getInput(1);
  Type type = getElementTypeOrSelf(dividend);
  Value rest =
      type.isF32()
          ? node.create<qnn::RemainderOp>(dividend, divisor)
          : node.create<qnn::SubOp>(
                dividend,
                node.create<qnn::MulOp>(
                    node.create<qnn::DivOp>(dividend, divisor), divisor));
  if (node.getInt("fmod", 0))
    return rest;
  // The result takes the divisor's sign.
  Value zero = node.createScalar(0, type);
  Value isOpposite = node.createWhere(node.compare<qnn::LessOp>(divisor, zero),
                                      node.compare<qnn::LessOp>(zero, rest),
                                      node.compare<qnn::LessOp>(rest, zero));
  return node.createWhere(isOpposite, node.create<qnn::AddOp>(rest, divisor),
                          rest);
}

static Value importMean(NodeImporter &node) {
  return node.create<qnn::DivOp>(
      importAs(node, "Sum", node.inputs),
      node.createScalar(static_cast<double>(node.inputs.size())));
}

static Value importIsInf(NodeImporter &node) {
  auto detect = [&](StringRef flag, double infinity) {
    // Nothing equals NaN.
    return node.compare<qnn::EqualOp>(
        node.getInput(0),
        node.createScalar(node.getInt(flag, 1) ? infinity : NAN));
  };
  return node.create<qnn::OrOp>(detect("detect_positive", INFINITY),
                                detect("detect_negative", -INFINITY));
}

template <qnn::BitFunction Kind>
static Value importBitwise(NodeImporter &node) {
  return node.create<qnn::BitwiseOp>(node.getInput(0), node.getInput(1), Kind);
}

static Value importBitShift(NodeImporter &node) {
  StringRef direction = node.getString("direction", "");
  if (direction != "LEFT" && direction != "RIGHT")
    return node.fail("has the unknown direction '" + direction + "'");
  return direction == "LEFT" ? importBitwise<qnn::BitFunction::Left>(node)
                             : importBitwise<qnn::BitFunction::Right>(node);
}

static Value importBitwiseNot(NodeImporter &node) {
  Type type = getElementTypeOrSelf(node.getInput(0));
  Value ones =
      node.createCast(node.createScalar(-1, node.builder.getI64Type()), type);
  return node.create<qnn::BitwiseOp>(node.getInput(0), ones,
                                     qnn::BitFunction::Xor);
}

template <typename Op>
static Value importMirrored(NodeImporter &node) {
  return node.compare<Op>(node.getInput(1), node.getInput(0));
}

/// Xor of two inputs, or IsNaN of one, as only NaN differs from itself.
static Value importDiffers(NodeImporter &node) {
  return node.create<qnn::NotOp>(
      node.compare<qnn::EqualOp>(node.inputs.front(), node.inputs.back()));
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

static Name exportRelu(OpExporter &e, qnn::ReluOp op) {
  return e.add("Relu", e.getUnrounded(op.getInput()));
}

static Name exportClip(OpExporter &e, qnn::ClipOp op) {
  Name input = e.getUnrounded(op.getInput());
  Name min = e.addStoredValue(op.getMin()), max = e.addStoredValue(op.getMax());
  if (qnn::isPerAxis(op.getType()))
    return e.add("Min", {e.add("Max", {input, min}), max});
  return e.add("Clip", {input, min, max});
}

static Name exportCast(OpExporter &e, qnn::CastOp op) {
  if (e.g.traits.isSymmetric && isCastRows(op.getInput()))
    return e.getInput();
  return e.g.addCast(e.getInput(), op.getType().getElementType());
}

static Name exportGelu(OpExporter &e, qnn::GeluOp op) {
  return e.set("approximate", op.getApproximate() ? "tanh" : "none")
      .add("Gelu");
}

static Name exportRemainder(OpExporter &e, qnn::RemainderOp) {
  return e.set("fmod", 1).add("Mod");
}

static Name exportBitwise(OpExporter &e, qnn::BitwiseOp op) {
  StringRef kind = stringifyEnum(op.getKind());
  if (op.getKind() == qnn::BitFunction::Left ||
      op.getKind() == qnn::BitFunction::Right)
    return e.set("direction", kind.upper()).add("BitShift");
  return e.add("Bitwise" + kind.take_front().upper() + kind.drop_front().str());
}

/// ONNX Runtime has no Where for booleans and most narrow integers.
static Name exportWhere(OpExporter &e, qnn::WhereOp op) {
  Type type = op.getType().getElementType();
  if (!type.isInteger() || type.getIntOrFloatBitWidth() >= 32)
    return e.add("Where");
  auto widen = [&](Value value) {
    return e.g.addCast(e.g.getReal(value), e.g.attrs.getI32Type());
  };
  return e.g.addCast(e.add("Where", {e.getInput(), widen(op.getIfTrue()),
                                     widen(op.getIfFalse())}),
                     type);
}

ArrayRef<Operator> getElementwiseOperators() {
  static const Operator operators[] = {
      twin<qnn::AbsOp>("Abs"),
      twin<qnn::AcosOp>("Acos"),
      twin<qnn::AcoshOp>("Acosh"),
      twin<qnn::AddOp>("Add"),
      twin<qnn::AndOp>("And"),
      twin<qnn::AsinOp>("Asin"),
      twin<qnn::AsinhOp>("Asinh"),
      twin<qnn::AtanOp>("Atan"),
      twin<qnn::AtanhOp>("Atanh"),
      Operator{"BitShift", importBitShift}.restorable(),
      Operator{"BitwiseAnd", importBitwise<qnn::BitFunction::And>}.exporting(
          exportBitwise),
      Operator{"BitwiseNot", importBitwiseNot}.restorable(),
      {"BitwiseOr", importBitwise<qnn::BitFunction::Or>},
      {"BitwiseXor", importBitwise<qnn::BitFunction::Xor>},
      Operator{"Cast", importCast}.exporting(exportCast),
      {"CastLike", importCastLike},
      twin<qnn::CeilOp>("Ceil"),
      expanded("Celu"),
      Operator{"Clip", importClip, qnn::ClipOp::getQuantizationRule()}
          .exporting(exportClip),
      twin<qnn::CosOp>("Cos"),
      twin<qnn::CoshOp>("Cosh"),
      twin<qnn::DivOp>("Div"),
      {"Dropout", importDropout, Rule::KeepsScale, "Inference only"},
      twin<qnn::EluOp>("Elu"),
      twin<qnn::EqualOp, true>("Equal"),
      twin<qnn::ErfOp>("Erf"),
      twin<qnn::ExpOp>("Exp"),
      twin<qnn::FloorOp>("Floor"),
      Operator{"Gelu", importGelu}.exporting(exportGelu),
      {"Greater", importMirrored<qnn::LessOp>},
      {"GreaterOrEqual", importMirrored<qnn::LessEqualOp>},
      twin<qnn::HardSigmoidOp>("HardSigmoid"),
      twin<qnn::HardSwishOp>("HardSwish"),
      {"Identity", importIdentity, Rule::KeepsScale},
      Operator{"IsInf", importIsInf}.restorable(),
      {"IsNaN", importDiffers},
      twin<qnn::LeakyReluOp>("LeakyRelu"),
      twin<qnn::LessOp, true>("Less"),
      twin<qnn::LessEqualOp, true>("LessOrEqual"),
      twin<qnn::LogOp>("Log"),
      twin<qnn::MaxOp>("Max"),
      Operator{"Mean", importMean}.restorable(),
      twin<qnn::MinOp>("Min"),
      twin<qnn::MishOp>("Mish"),
      Operator{"Mod", importMod}.exporting(exportRemainder),
      twin<qnn::MulOp>("Mul"),
      twin<qnn::NegOp>("Neg"),
      twin<qnn::NotOp>("Not"),
      twin<qnn::OrOp>("Or"),
      Operator{"Pow", importPow}.exporting(exportTwin<qnn::PowOp>),
      twin<qnn::PReluOp>("PRelu"),
      {"Reciprocal", importReciprocal},
      Operator{"Relu", importTwin<qnn::ReluOp>, Rule::KeepsScale}.exporting(
          exportRelu),
      twin<qnn::RoundOp>("Round"),
      expanded("Selu"),
      expanded("Shrink"),
      twin<qnn::SigmoidOp>("Sigmoid"),
      twin<qnn::SignOp>("Sign"),
      twin<qnn::SinOp>("Sin"),
      twin<qnn::SinhOp>("Sinh"),
      twin<qnn::SoftplusOp>("Softplus"),
      expanded("Softsign"),
      twin<qnn::SqrtOp>("Sqrt"),
      twin<qnn::SubOp>("Sub"),
      {"Sum", importTwin<qnn::AddOp>, Rule::AlignsInputs},
      expanded("Swish"),
      twin<qnn::TanOp>("Tan"),
      twin<qnn::TanhOp>("Tanh"),
      expanded("ThresholdedRelu"),
      Operator{"Where", importTwin<qnn::WhereOp>}.exporting(exportWhere),
      {"Xor", importDiffers},
  };
  return operators;
}

} // namespace qopt::onnxio
