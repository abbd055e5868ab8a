#include "dialects/qnn/Builders.h"
#include "passes/quantize/Embedding.h"
#include "passes/quantize/InputForms.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Recurrent.h"
#include "passes/quantize/Sums.h"
#include "passes/quantize/WeightOnly.h"
#include "passes/quantize/Weights.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <cmath>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "passes/quantize/Passes.h.inc"

namespace {
using qnn::getTensorType;
using qnn::QuantizationRule;
using qnn::QuantParams;

/// A tensor's name, or else that of the tensor whose values it selects.
StringAttr findSourceName(Value value) {
  Operation *op = value.getDefiningOp();
  if (qnn::getTensorName(value) || !op ||
      qnn::getQuantizationRule(op) != QuantizationRule::KeepsScale)
    return qnn::getTensorName(value);
  return findSourceName(op->getOperand(0));
}

/// Builds the quantized form of each op beside the float one, in order.
class Quantizer {
public:
  explicit Quantizer(Block &body)
      : body(body), plan(body, /*withFallbacks=*/true),
        b(body.getParentOp()->getContext()) {}

  LogicalResult build() {
    SmallVector<Operation *> ops(llvm::make_pointer_range(body));
    for (Operation *op : ops) {
      bool isBiasAdd =
          op->getNumResults() == 1 && integers.contains(op->getResult(0));
      if (!isBiasAdd && failed(convert(op)))
        return failure();
    }
    return success();
  }

  /// Leaves only the quantized forms.
  void finish() {
    inputForms.rewrite();
    eraseUnused();
    quantizeEmbeddings(body, plan);
    eraseUnused();
  }

  const DenseMap<Value, Value> &getIntegers() const { return integers; }

private:
  void eraseUnused() {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      if (isa<qnn::ShapeInferenceOpInterface>(op) && op.use_empty())
        op.erase();
  }

  LogicalResult convert(Operation *op) {
    if (auto recurrent = dyn_cast<qnn::RecurrentOp>(op);
        recurrent && multipliesBytes(findGateLayer(recurrent)) &&
        quantizeRecurrent(recurrent))
      return giveFloats(op);
    if (StringRef reason = plan.getFloatReason(op); !reason.empty())
      return keepFloat(op, reason);
    if (auto layer = dyn_cast<qnn::ContractionOpInterface>(op))
      return qnn::hasFilters(layer) ? convertLayer(layer)
                                    : convertProduct(layer);
    // A kernel absorbs a pad only if no rounding comes in between.
    if (!isa<qnn::PadOp>(op) && !plan.isFull() &&
        llvm::none_of(op->getOperands(), [&](Value operand) {
          return integers.contains(operand);
        }))
      return keepFloat(op, "its input is float");
    if (qnn::getQuantizationRule(op) == QuantizationRule::AlignsInputs)
      return convertAligning(op);
    return convertUnary(op);
  }

  bool multipliesBytes(Operation *layer) const {
    return layer && (plan.getFloatReason(layer).empty() ||
                     getInputForm(layer) != qnn::InputForm::Static);
  }

  LogicalResult giveFloats(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = isa<qnn::ShapeOfOp>(op) ? getUnrounded(operand.get())
                                            : getFloat(operand.get());
      if (!value)
        return failure();
      operand.set(value);
    }
    return success();
  }

  LogicalResult keepFloat(Operation *op, StringRef reason) {
    auto layer = dyn_cast<qnn::ContractionOpInterface>(op);
    bool hasForm = getInputForm(op) != qnn::InputForm::Static;
    if (hasForm)
      inputForms.prepare(layer, findInputMeans(layer));
    // GPTQ's weights are for layers that multiply bytes.
    op->removeDiscardableAttr(qnn::kRoundedAttr);
    if (layer && !hasForm &&
        qnn::Recipe::of(layer.getResult()).int8Weights.value_or(false) &&
        canBeWeightOnly(layer))
      weightOnly.rewrite(layer, findInputMeans(layer));
    if (failed(giveFloats(op)))
      return failure();
    if (!isa<qnn::QuantizableOpInterface>(op) || isa<qnn::ConstantOp>(op) ||
        qnn::getQuantizationRule(op) == QuantizationRule::Converts ||
        llvm::none_of(op->getResults(), qnn::isFloatTensor))
      return success();
    op->setDiscardableAttr(qnn::kFloatReasonAttr, b.getStringAttr(reason));
    if (layer && !hasForm)
      emitRemark(op->getLoc()) << "stays float, as " << reason;
    return success();
  }

  LogicalResult convertLayer(qnn::ContractionOpInterface layer) {
    Value input = getInt8(layer.getInput());
    if (!input)
      return failure();
    qnn::AddOp biasAdd = plan.getBiasAdd(layer);
    Value biasValue = biasAdd ? qnn::getBiasOperand(biasAdd) : layer.getBias();
    RankedTensorType weightsType = getTensorType(layer.getWeights());
    std::vector<float> bias(
        weightsType.getDimSize(layer.getAxes().weightsOutput));
    if (biasValue) {
      qnn::ElementsView<float> values(qnn::getConstant(biasValue));
      for (auto [channel, value] : llvm::enumerate(bias))
        value = values[static_cast<int64_t>(channel)];
    }

    std::vector<float> means = findInputMeans(layer);
    qnn::RealRange held = getHeldRange(QuantParams::of(input));
    for (float &mean : means)
      mean = std::clamp(mean, held.min, held.max);
    QuantizedWeights weights =
        quantizeWeights(layer, bias, QuantParams::of(input).getScale(), means);
    for (auto [value, error] : llvm::zip(bias, weights.meanErrors))
      value -= error;
    b.setInsertionPoint(layer);
    Value stored = qnn::ConstantOp::create(
        b, layer.getLoc(),
        weightsType.clone(weights.params.toType(b.getContext())),
        weights.values);
    Value product = multiply(layer, input, stored), result = product;
    if (!product)
      return failure();
    integers[layer.getResult()] = product;
    if (biasValue) {
      result = addBias(result, bias, layer.getAxes().result);
      qnn::moveIdentity(biasAdd ? biasAdd.getResult() : product, result);
    }
    integers[biasAdd ? biasAdd.getResult() : layer.getResult()] = result;
    return success();
  }

  /// Nothing if they are unknown, or if the bias is to stay as it is.
  static std::vector<float> findInputMeans(qnn::ContractionOpInterface layer) {
    RankedTensorType input = getTensorType(layer.getInput());
    std::optional<qnn::ChannelLevels> levels =
        qnn::getChannelLevels(qnn::skipPad(layer.getInput()));
    qnn::Recipe recipe = qnn::Recipe::of(layer.getResult());
    if (recipe.scheme == qnn::Scheme::Mxnet || !recipe.correctBias || !levels ||
        layer.getAxes().input != input.getRank() - 1 ||
        !levels->isComplete(input.getShape().back()))
      return {};
    return std::move(levels->means);
  }

  LogicalResult convertProduct(qnn::ContractionOpInterface layer) {
    Value lhs = getInt8(layer.getInput());
    Value rhs = lhs ? getInt8(layer.getWeights()) : nullptr;
    Value product = rhs ? multiply(layer, lhs, rhs) : nullptr;
    integers[layer.getResult()] = product;
    return success(product != nullptr);
  }

  Value multiply(qnn::ContractionOpInterface layer, Value input,
                 Value weights) {
    b.setInsertionPoint(layer);
    auto clone = cast<qnn::ContractionOpInterface>(b.clone(*layer));
    clone->setOperands({input, weights});
    clone->removeDiscardableAttr(qnn::kRoundedAttr);
    QuantParams accumulator = qnn::getAccumulatorParams(clone);
    if (llvm::all_of(accumulator.scales,
                     [](double scale) { return std::isfinite(scale); }))
      return setElementType(clone, accumulator);
    emitError(layer.getLoc(), "the input and weights are too large");
    return nullptr;
  }

  Value addBias(Value product, ArrayRef<float> bias, int64_t axis) {
    RankedTensorType type = getTensorType(product);
    QuantParams params = QuantParams::of(type);
    std::vector<int32_t> stored;
    for (auto [channel, value] : llvm::enumerate(bias))
      stored.push_back(static_cast<int32_t>(params.quantize(value, channel)));
    qnn::Shape shape(type.getRank() - axis, 1);
    shape[0] = static_cast<int64_t>(bias.size());
    if (params.axis)
      params.axis = 0;
    Value constant = qnn::ConstantOp::create(
        b, product.getLoc(),
        RankedTensorType::get(shape, params.toType(b.getContext())),
        qnn::makeElements(RankedTensorType::get(shape, b.getI32Type()),
                          stored));
    return qnn::AddOp::create(b, product.getLoc(), type, product, constant);
  }

  /// An op on one 8-bit tensor, which keeps its scale or has one of its own.
  LogicalResult convertUnary(Operation *op) {
    Value input = getInt8(op->getOperand(0));
    if (!input)
      return failure();
    std::optional<QuantParams> params = QuantParams::of(input);
    if (qnn::getQuantizationRule(op) == QuantizationRule::Rescales)
      params = chooseParams(op->getResult(0));
    if (!params)
      return failure();
    if (auto injects = dyn_cast<qnn::RealAttributesOpInterface>(op)) {
      double real = injects.getInjectedValue();
      auto steps =
          static_cast<double>(params->quantize(real) - params->getZeroPoint());
      if (std::abs(steps - real / params->getScale()) > 1)
        return keepFloat(op, "it writes a value outside its input's range");
    }
    b.setInsertionPoint(op);
    Operation *clone = b.clone(*op);
    clone->setOperand(0, input);
    if (auto injects = dyn_cast<qnn::RealAttributesOpInterface>(clone))
      injects.quantizeAttributes(*params);
    integers[op->getResult(0)] = setElementType(clone, *params);
    return success();
  }

  LogicalResult convertAligning(Operation *op) {
    Value result = op->getResult(0);
    std::optional<QuantParams> params = chooseParams(result);
    if (!params)
      return failure();
    if (plan.getDemand(result).isPartialSum)
      params = getSumParams(*params);

    bool adds = isa<qnn::ElementwiseOpInterface>(op);
    bool hasAccumulator = false;
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      Demand demand = plan.getDemand(operand);
      Value integer = integers.lookup(operand);
      // A kernel adds one stored tensor to its own accumulator, so a second
      // accumulator is stored in 8 bits first.
      bool staysWide = integer && isAccumulator(integer) &&
                       demand.hasOneReader &&
                       (!adds || !hasAccumulator || demand.isPartialSum);
      hasAccumulator |= staysWide;
      if (staysWide)
        operands.push_back(integer);
      else if (integer || adds)
        operands.push_back(getInt8(operand));
      else
        operands.push_back(
            convertAfter(operand, params->toType(b.getContext())));
      if (!operands.back())
        return failure();
    }
    b.setInsertionPoint(op);
    Operation *clone = b.clone(*op);
    clone->setOperands(operands);
    integers[result] = setElementType(clone, *params);
    return success();
  }

  std::optional<QuantParams> chooseParams(Value value) {
    std::optional<qnn::RealRange> range = plan.getDemand(value).range;
    if (range && range->isFinite())
      return chooseActivationParams(
          *range, qnn::Recipe::of(getUnrounded(qnn::skipPad(value))));
    StringAttr name = findSourceName(value);
    emitError(value.getLoc())
        << (name ? "tensor '" + name.str() + "'" : "an unnamed tensor")
        << (range ? " reaches infinity or NaN, so it cannot be quantized"
                  : " has no calibrated range");
    return std::nullopt;
  }

  static bool isAccumulator(Value value) {
    return qnn::getStorageType(value.getType()).isInteger(32);
  }

  Value setElementType(Operation *op, const QuantParams &params) {
    Value result = op->getResult(0);
    result.setType(getTensorType(result).clone(params.toType(b.getContext())));
    op->removeDiscardableAttr(qnn::kFloatReasonAttr);
    return result;
  }

  /// Converts once, where `value` is defined, for all users to share.
  Value convertAfter(Value value, Type elementType) {
    Value &converted = conversions[{value, elementType}];
    if (!converted) {
      b.setInsertionPointAfterValue(value);
      converted = qnn::convertElements(b, value.getLoc(), value, elementType);
    }
    return converted;
  }

  // The forms of a tensor of the float graph. Null means a reported failure.

  Value getUnrounded(Value value) {
    Value integer = integers.lookup(value);
    return integer ? integer : value;
  }

  Value getInt8(Value value) {
    Value source = getUnrounded(value);
    if (source != value && !isAccumulator(source))
      return source;
    std::optional<QuantParams> params = chooseParams(value);
    if (!params)
      return nullptr;
    return convertAfter(convertAfter(source, b.getF32Type()),
                        params->toType(b.getContext()));
  }

  Value getFloat(Value value) {
    if (!integers.contains(value))
      return value;
    // A tensor that is stored in 8 bits anyway need not be stored twice.
    Demand demand = plan.getDemand(value);
    Value source =
        demand.wantsInt8 && !demand.reachesOutput && !demand.isReadFinely
            ? getInt8(value)
            : getUnrounded(value);
    return source ? convertAfter(source, b.getF32Type()) : nullptr;
  }

  Block &body;
  QuantizationPlan plan;
  OpBuilder b;
  WeightOnlyRewriter weightOnly;
  InputFormRewriter inputForms;
  /// For each float result that is now computed in integers, those integers.
  DenseMap<Value, Value> integers;
  DenseMap<std::pair<Value, Type>, Value> conversions;
};

struct QuantizePass final : impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(qnn::addSchemeKeys(getOperation(), scheme, fullRangeWeights)) ||
        failed(applyTable(getOperation(), table)) ||
        failed(qnn::forEachGraph(getOperation(), [&](func::FuncOp function) {
          return quantize(function);
        })))
      signalPassFailure();
  }

  LogicalResult quantize(func::FuncOp function) {
    if (!smoothed)
      smoothChannels(function);
    Quantizer quantizer(function.front());
    if (failed(quantizer.build()))
      return failure();
    quantizer.finish();
    qnn::forEachValue(function, qnn::removeChannelLevels);
    return success();
  }
};
} // namespace

FailureOr<DenseMap<Value, Value>> quantizeBeside(Block &body) {
  Quantizer quantizer(body);
  if (failed(quantizer.build()))
    return failure();
  return DenseMap<Value, Value>(quantizer.getIntegers());
}

} // namespace qopt
