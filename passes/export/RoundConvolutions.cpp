#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Nibbles.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "passes/export/Passes.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_ROUNDCONVOLUTIONSPASS
#include "passes/export/Passes.h.inc"

namespace {
using qnn::QuantParams;
using qnn::RealRange;

/// The result of the one op that reads `value`, if that is among `Ops`.
template <typename... Ops>
Value getReadResult(Value value) {
  Operation *reader = value ? qnn::getOnlyReader(value) : nullptr;
  return isa_and_present<Ops...>(reader) ? reader->getResult(0) : nullptr;
}

bool isBytes(Value value) {
  return value && qnn::isQuantized(value.getType()) &&
         QuantParams::of(value).width <= 8;
}

/// The step to which a tensor's values are rounded anyway, after ops that
/// cannot magnify an error. It is 0 if any of them go elsewhere.
class LaterSteps {
public:
  explicit LaterSteps(Operation *root) {
    root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      double step = findOperandStep(op);
      for (Value operand : op->getOperands()) {
        double &finest = steps.try_emplace(operand, step).first->second;
        finest = std::min(finest, step);
      }
    });
  }

  double lookup(Value value) const { return steps.lookup(value); }

private:
  double findOperandStep(Operation *op) const {
    if (isa<qnn::ShapeOfOp>(op))
      return INFINITY;
    bool converts =
        isa<qnn::QuantizeOp, qnn::DequantizeOp, qnn::RequantizeOp>(op);
    if (converts && isBytes(op->getResult(0)))
      return *llvm::min_element(QuantParams::of(op->getResult(0)).scales);
    qnn::QuantizationRule rule = qnn::getQuantizationRule(op);
    return converts || rule == qnn::QuantizationRule::KeepsScale ||
                   rule == qnn::QuantizationRule::AlignsInputs
               ? lookup(op->getResult(0))
               : 0;
  }

  DenseMap<Value, double> steps;
};

/// If `term` goes only to a sum with an 8-bit tensor, which is itself stored in
/// 8 bits: the values of `term` beyond which that sum saturates. They span no
/// more than those two tensors together, which bounds the noise of rounding.
std::optional<RealRange> findRangeInSum(Value term) {
  while (
      isa_and_present<qnn::RequantizeOp, qnn::ClipOp>(qnn::getOnlyReader(term)))
    term = qnn::getOnlyReader(term)->getResult(0);
  Value sum = getReadResult<qnn::AddOp, qnn::SubOp>(term);
  Value stored = getReadResult<qnn::RequantizeOp>(sum);
  if (!isBytes(stored) || qnn::isPerAxis(stored.getType()))
    return std::nullopt;
  Operation *op = sum.getDefiningOp();
  bool isFirst = op->getOperand(0) == term;
  Value partner = op->getOperand(isFirst ? 1 : 0);
  while (!isBytes(partner) && isa_and_present<qnn::RequantizeOp, qnn::ClipOp>(
                                  partner.getDefiningOp()))
    partner = partner.getDefiningOp()->getOperand(0);
  if (!isBytes(partner) || qnn::isPerAxis(partner.getType()))
    return std::nullopt;

  RealRange total = getHeldRange(QuantParams::of(stored));
  RealRange other = getHeldRange(QuantParams::of(partner));
  if (isa<qnn::AddOp>(op))
    return RealRange{total.min - other.max, total.max - other.min};
  if (isFirst)
    return RealRange{total.min + other.min, total.max + other.max};
  return RealRange{other.min - total.max, other.max - total.min};
}

/// The power of the noise that rounding to `step` adds to a channel, over what
/// the channel has from the rounding of the input or gets from `laterStep`. The
/// mean of that ratio counts a quiet channel in full, as a norm would.
double compareNoise(qnn::ConvOp conv, double step, double laterStep) {
  ElementsAttr weights = qnn::getConstant(conv.getWeights());
  if (!weights)
    return std::pow(step / laterStep, 2);
  QuantParams params = QuantParams::of(conv.getWeights());
  QuantParams accumulator = QuantParams::of(conv.getResult());
  qnn::IntegerView stored(weights, !params.isSigned);
  int64_t numFilters = weights.getShapedType().getDimSize(0);
  int64_t size = qnn::ContractionOpInterface(conv).getReductionSize();
  double total = 0;
  for (int64_t filter : llvm::seq(numFilters)) {
    int64_t gain = 0;
    for (int64_t i : llvm::seq(size)) {
      int64_t weight = stored[filter * size + i] - params.getZeroPoint(filter);
      gain += weight * weight;
    }
    total +=
        step * step /
        (static_cast<double>(gain) * std::pow(accumulator.getScale(filter), 2) +
         laterStep * laterStep);
  }
  return total / static_cast<double>(numFilters);
}

/// By how much a mean of `value`, if nothing else reads it, weakens its noise.
double findAveraging(Value value) {
  // Beyond this, steps may be so coarse that neighbours err the same way.
  constexpr int64_t kMaxIndependent = 64;
  Value mean = getReadResult<qnn::GlobalAveragePoolOp>(value);
  int64_t count =
      mean ? qnn::countAveraged(mean.getDefiningOp()).value_or(1) : 1;
  return static_cast<double>(std::clamp<int64_t>(count, 1, kMaxIndependent));
}

/// The 8-bit form of `sum`, the result of `conv` with its bias, if it has one
/// that does no harm.
std::optional<QuantParams> chooseRounding(qnn::ConvOp conv, Value sum,
                                          double laterStep) {
  // A quarter more noise is 1 dB.
  constexpr double kMaxAddedNoise = 0.25;
  Value real = getReadResult<qnn::DequantizeOp>(sum);
  Value clipped = getReadResult<qnn::ReluOp, qnn::ClipOp>(real);
  std::optional<RealRange> range =
      qnn::getCalibratedRange(clipped ? clipped : sum);
  if (!range || !range->isFinite())
    return std::nullopt;
  if (std::optional<RealRange> useful = findRangeInSum(sum))
    return chooseActivationParams(
        {std::max(range->min, useful->min), std::min(range->max, useful->max)});
  QuantParams params = chooseActivationParams(*range);
  if (compareNoise(conv, params.getScale(), laterStep) <=
      kMaxAddedNoise * findAveraging(clipped ? clipped : real))
    return params;
  return std::nullopt;
}

void roundResult(qnn::ConvOp conv, const LaterSteps &laterSteps) {
  if (!qnn::isQuantized(conv.getType()) ||
      !QuantParams::of(conv.getResult()).isAccumulator() ||
      QuantParams::of(conv.getInput()).isSymmetric())
    return;
  // ONNX Runtime has no integer kernel for int4 weights anyway.
  if (ElementsAttr weights = qnn::getConstant(conv.getWeights());
      weights && qnn::fitsNibbles(weights, conv.getWeights().getType()))
    return;
  qnn::AddOp biasAdd = qnn::findBiasAdd(conv);
  Value sum = biasAdd ? biasAdd.getResult() : conv.getResult();
  OpBuilder b(conv.getContext());
  Value rounded = getReadResult<qnn::RequantizeOp>(sum);
  if (isBytes(rounded)) {
    rounded.getDefiningOp()->moveAfter(sum.getDefiningOp());
  } else {
    std::optional<QuantParams> params =
        chooseRounding(conv, sum, laterSteps.lookup(sum));
    if (!params)
      return;
    b.setInsertionPointAfterValue(sum);
    rounded = qnn::convertElements(b, conv.getLoc(), sum,
                                   params->toType(b.getContext()));
  }

  b.setInsertionPointAfterValue(rounded);
  for (OpOperand &use : llvm::make_early_inc_range(sum.getUses())) {
    if (use.getOwner() == rounded.getDefiningOp())
      continue;
    use.set(isa<qnn::DequantizeOp, qnn::RequantizeOp, qnn::ShapeOfOp>(
                use.getOwner())
                ? rounded
                : qnn::convertElements(b, conv.getLoc(), rounded,
                                       getElementTypeOrSelf(sum)));
  }
}

struct RoundConvolutionsPass final
    : impl::RoundConvolutionsPassBase<RoundConvolutionsPass> {
  void runOnOperation() override {
    LaterSteps laterSteps(getOperation());
    SmallVector<qnn::ConvOp> convs;
    getOperation().walk([&](qnn::ConvOp conv) { convs.push_back(conv); });
    for (qnn::ConvOp conv : convs)
      roundResult(conv, laterSteps);
  }
};

} // namespace
} // namespace qopt
