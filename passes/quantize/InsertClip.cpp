#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "passes/quantize/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_INSERTCLIPPASS
#include "passes/quantize/Passes.h.inc"

namespace {
using qnn::StoredRange;

/// The largest value of the fewest bits that hold a value's calibrated range.
std::optional<int64_t> getTightBound(Value value) {
  std::optional<qnn::RealRange> range = qnn::getCalibratedRange(value);
  qnn::QuantParams params = qnn::QuantParams::of(value);
  if (!range || !params.isAccumulator())
    return std::nullopt;
  double steps = range->getMagnitude() / *llvm::min_element(params.scales);
  if (steps > static_cast<double>(qnn::getLargest(31)))
    return std::nullopt;
  return qnn::getLargest(qnn::countBits(steps));
}

/// Proves ranges in one forward walk, and clips as it goes.
class ClipInserter {
public:
  explicit ClipInserter(bool overflowOnly) : overflowOnly(overflowOnly) {}

  LogicalResult visit(Operation *op) {
    if (!qnn::RangeAnalysis::appliesTo(op))
      return success();
    Value result = op->getResult(0);
    StoredRange range = ranges.prove(op);
    if (!range.fits(result.getType())) {
      if (!isa<qnn::AddOp, qnn::SubOp>(op))
        return op->emitOpError()
               << "may overflow 32 bits: its "
               << (isa<qnn::ElementwiseOpInterface>(op) ? "result" : "sum")
               << " can reach " << range.getMagnitude()
               << "; give its operands fewer bits, or restore it to float";
      clipOperands(op);
      range = ranges.prove(op);
    }
    ranges.record(result, range);
    std::optional<int64_t> bound = getTightBound(result);
    if (!overflowOnly && bound && range.getMagnitude() > *bound) {
      qnn::ClipOp clip = clipTo(result, *bound);
      result.replaceAllUsesExcept(clip, clip);
      qnn::moveIdentity(result, clip);
    }

    if (isa<qnn::ReluOp, qnn::ClipOp>(op) && isIdle(op)) {
      ranges.forget(result);
      result.replaceAllUsesWith(op->getOperand(0));
      op->erase();
    }
    return success();
  }

private:
  bool isIdle(Operation *clip) const {
    return clip->getOperand(0).getType() == clip->getResult(0).getType() &&
           llvm::equal(ranges.lookup(clip->getOperand(0)).channels,
                       ranges.lookup(clip->getResult(0)).channels);
  }

  qnn::ClipOp clipTo(Value value, int64_t bound) {
    OpBuilder b(value.getContext());
    b.setInsertionPointAfterValue(value);
    APFloat limit(static_cast<double>(bound));
    auto clip = qnn::ClipOp::create(b, value.getLoc(), value.getType(), value,
                                    -limit, limit);
    ranges.record(clip);
    return clip;
  }

  /// Each operand of a sum may use what the other leaves, and at least half.
  void clipOperands(Operation *sum) {
    int64_t magnitudes[] = {ranges.lookup(sum->getOperand(0)).getMagnitude(),
                            ranges.lookup(sum->getOperand(1)).getMagnitude()};
    for (unsigned i : {0U, 1U}) {
      int64_t bound =
          std::max<int64_t>(INT32_MAX - magnitudes[1 - i], INT32_MAX / 2);
      if (magnitudes[i] > bound)
        sum->setOperand(i, clipTo(sum->getOperand(i), bound));
    }
  }

  bool overflowOnly;
  qnn::RangeAnalysis ranges;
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
