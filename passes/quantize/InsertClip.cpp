#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"
#include "passes/quantize/Passes.h"

#include <cmath>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_INSERTCLIPPASS
#include "passes/quantize/Passes.h.inc"

namespace {
using qnn::StoredRange;

int64_t getMagnitude(const StoredRange &range) {
  qnn::Interval hull = range.getHull();
  return std::max(-hull.min, hull.max);
}

bool overflows(const StoredRange &range) {
  return range.getHull().min < INT32_MIN || range.getHull().max > INT32_MAX;
}

/// The largest value of the fewest bits that hold a value's calibrated range.
std::optional<int64_t> getTightBound(Value value) {
  std::optional<qnn::RealRange> range = qnn::getCalibratedRange(value);
  qnn::QuantParams params = qnn::QuantParams::of(value);
  if (!range || !params.isAccumulator())
    return std::nullopt;
  double steps =
      std::max(-range->min, range->max) / *llvm::min_element(params.scales);
  double magnitudeBits = std::ceil(std::log2(steps + 1));
  if (magnitudeBits >= 31)
    return std::nullopt;
  return (int64_t{1} << static_cast<int>(magnitudeBits)) - 1;
}

/// Proves ranges in one forward walk, and clips as it goes.
class ClipInserter {
public:
  explicit ClipInserter(bool overflowOnly) : overflowOnly(overflowOnly) {}

  LogicalResult visit(Operation *op) {
    if (op->getNumResults() != 1 || !isa<qnn::QuantizableOpInterface>(op) ||
        !qnn::isQuantized(op->getResult(0).getType()))
      return success();
    Value result = op->getResult(0);
    StoredRange range = prove(op);
    if (overflows(range)) {
      if (isa<qnn::ContractionOpInterface>(op))
        return op->emitOpError() << "may overflow 32 bits: its sum can reach "
                                 << getMagnitude(range);
      clipOperands(op);
      range = prove(op);
    }
    ranges[result] = range;
    std::optional<int64_t> bound = getTightBound(result);
    if (!overflowOnly && bound && getMagnitude(range) > *bound) {
      qnn::ClipOp clip = clipTo(result, *bound);
      result.replaceAllUsesExcept(clip, clip);
      qnn::moveIdentity(result, clip);
    }

    if (isa<qnn::ReluOp, qnn::ClipOp>(op) && isIdle(op)) {
      ranges.erase(result);
      result.replaceAllUsesWith(op->getOperand(0));
      op->erase();
    }
    return success();
  }

private:
  StoredRange lookup(Value value) const {
    auto found = ranges.find(value);
    if (found != ranges.end())
      return found->second;
    return qnn::isQuantized(value.getType())
               ? StoredRange::ofStorage(value.getType())
               : StoredRange();
  }

  StoredRange prove(Operation *op) const {
    auto provable = dyn_cast<qnn::StoredRangeOpInterface>(op);
    if (!provable)
      return StoredRange::ofStorage(op->getResult(0).getType());
    return provable.inferStoredRange(llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return lookup(operand); }));
  }

  bool isIdle(Operation *clip) const {
    return clip->getOperand(0).getType() == clip->getResult(0).getType() &&
           llvm::equal(lookup(clip->getOperand(0)).channels,
                       lookup(clip->getResult(0)).channels);
  }

  qnn::ClipOp clipTo(Value value, int64_t bound) {
    OpBuilder b(value.getContext());
    b.setInsertionPointAfterValue(value);
    APFloat limit(static_cast<double>(bound));
    auto clip = qnn::ClipOp::create(b, value.getLoc(), value.getType(), value,
                                    -limit, limit);
    StoredRange range = prove(clip);
    ranges[clip] = range;
    return clip;
  }

  /// Each operand of a sum may use what the other leaves, and at least half.
  void clipOperands(Operation *sum) {
    int64_t magnitudes[] = {getMagnitude(lookup(sum->getOperand(0))),
                            getMagnitude(lookup(sum->getOperand(1)))};
    for (unsigned i : {0U, 1U}) {
      int64_t bound =
          std::max<int64_t>(INT32_MAX - magnitudes[1 - i], INT32_MAX / 2);
      if (magnitudes[i] > bound)
        sum->setOperand(i, clipTo(sum->getOperand(i), bound));
    }
  }

  bool overflowOnly;
  DenseMap<Value, StoredRange> ranges;
};

struct InsertClipPass final : impl::InsertClipPassBase<InsertClipPass> {
  using Base::Base;

  void runOnOperation() override {
    ClipInserter inserter(overflowOnly);
    WalkResult walked = getOperation().walk(
        [&](Operation *op) -> WalkResult { return inserter.visit(op); });
    if (walked.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
