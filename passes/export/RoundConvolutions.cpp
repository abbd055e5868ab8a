#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Nibbles.h"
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

/// The result of the one op that reads `value`, if that is among `Ops`.
template <typename... Ops>
Value getReadResult(Value value) {
  Operation *reader = value ? getOnlyReader(value) : nullptr;
  return isa_and_present<Ops...>(reader) ? reader->getResult(0) : nullptr;
}

bool hasNarrowPart(Value sum, qnn::RealRange range) {
  Value real = getReadResult<qnn::DequantizeOp>(sum);
  return real && llvm::any_of(real.getUsers(), [&](Operation *user) {
           return isa<qnn::SliceOp, qnn::DynamicSliceOp, qnn::GatherOp>(user) &&
                  isFarNarrower(qnn::getCalibratedRange(user->getResult(0))
                                    .value_or(range),
                                range);
         });
}

/// Whether `step` would bury a quarter of the channels, by adding far more
/// noise than they get from the rounding of the input.
bool buriesChannels(qnn::ConvOp conv, double step) {
  constexpr double kMaxNoiseRatio = 32;
  ElementsAttr weights = qnn::getConstant(conv.getWeights());
  if (!weights)
    return false;
  qnn::QuantParams params = qnn::QuantParams::of(conv.getWeights());
  qnn::QuantParams accumulator = qnn::QuantParams::of(conv.getResult());
  qnn::IntegerView stored(weights, !params.isSigned);
  int64_t numFilters = weights.getShapedType().getDimSize(0), numBuried = 0;
  int64_t size = qnn::ContractionOpInterface(conv).getReductionSize();
  for (int64_t filter : llvm::seq(numFilters)) {
    double power = 0;
    for (int64_t i : llvm::seq(size))
      power +=
          std::pow(stored[filter * size + i] - params.getZeroPoint(filter), 2);
    numBuried += power > 0 && step > kMaxNoiseRatio * std::sqrt(power) *
                                         accumulator.getScale(filter);
  }
  return 4 * numBuried >= numFilters;
}

/// `isHead` says that no later layer rounds the result anyway.
void roundResult(qnn::ConvOp conv, bool isHead) {
  if (!qnn::isQuantized(conv.getType()) ||
      !qnn::QuantParams::of(conv.getResult()).isAccumulator() ||
      qnn::QuantParams::of(conv.getInput()).isSymmetric())
    return;
  // ONNX Runtime has no integer kernel for int4 weights anyway.
  if (ElementsAttr weights = qnn::getConstant(conv.getWeights());
      weights && qnn::fitsNibbles(weights, conv.getWeights().getType()))
    return;
  qnn::AddOp biasAdd = qnn::findBiasAdd(conv);
  Value sum = biasAdd ? biasAdd.getResult() : conv.getResult();
  OpBuilder b(conv.getContext());
  Value rounded = getReadResult<qnn::RequantizeOp>(sum);
  if (rounded && qnn::QuantParams::of(rounded).width <= 8) {
    rounded.getDefiningOp()->moveAfter(sum.getDefiningOp());
  } else {
    Value clipped = getReadResult<qnn::ReluOp, qnn::ClipOp>(
        getReadResult<qnn::DequantizeOp>(sum));
    std::optional<qnn::RealRange> range =
        qnn::getCalibratedRange(clipped ? clipped : sum);
    if (!range || !range->isFinite())
      return;
    qnn::QuantParams params = chooseActivationParams(*range, Scheme::Affine);
    if (hasNarrowPart(sum, *range) ||
        (isHead && buriesChannels(conv, params.getScale()))) {
      emitWarning(conv.getLoc())
          << "will run in float in ONNX Runtime, as one 8-bit scale would lose "
             "its smaller results";
      return;
    }
    b.setInsertionPointAfterValue(sum);
    rounded = qnn::convertElements(b, conv.getLoc(), sum,
                                   params.toType(b.getContext()));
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
    DenseSet<Operation *> beforeLayer;
    SmallVector<qnn::ConvOp> convs;
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [&](Operation *op) {
          if (llvm::any_of(op->getUsers(), [&](Operation *user) {
                return isa<qnn::ContractionOpInterface>(user) ||
                       (beforeLayer.contains(user) &&
                        !isa<qnn::ShapeOfOp>(user));
              }))
            beforeLayer.insert(op);
          if (auto conv = dyn_cast<qnn::ConvOp>(op))
            convs.push_back(conv);
        });
    for (qnn::ConvOp conv : llvm::reverse(convs))
      roundResult(conv, !beforeLayer.contains(conv));
  }
};

} // namespace
} // namespace qopt
