#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "dialects/qnn/Recipe.h"
#include "passes/integer/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_TOFIXEDPOINTPASS
#include "passes/integer/Passes.h.inc"

namespace {
using qnn::FixedPoint;
using qnn::QuantParams;

/// One for each channel.
SmallVector<FixedPoint> chooseFactors(qnn::RequantizeOp op,
                                      const qnn::StoredRange &input,
                                      const qnn::Recipe &recipe) {
  QuantParams from = QuantParams::of(op.getInput());
  QuantParams to = QuantParams::of(op.getResult());
  std::optional<qnn::RealRange> seen = qnn::getCalibratedRange(op.getInput());
  auto stored = qnn::StoredRange::ofStorage(op.getType());
  SmallVector<FixedPoint> factors;
  for (size_t c :
       llvm::seq(std::max(from.getNumChannels(), to.getNumChannels()))) {
    double factor = from.getScale(c) / to.getScale(c);
    if (recipe.productBits == 64) {
      factors.push_back(FixedPoint::wide(factor));
      continue;
    }
    // Beyond these an input cannot be, saturates, or is far from calibration.
    auto resultReach = static_cast<double>(stored.getReach(to, c));
    double reach = std::min(static_cast<double>(input.getReach(from, c)),
                            resultReach / factor);
    if (seen && seen->min < seen->max)
      reach = std::min(reach, 2 * seen->getMagnitude() / from.getScale(c));
    // A wide result shares the product's bits evenly with the multiplier.
    constexpr int kMostResultBits = 11;
    int resultBits = std::min(qnn::countBits(resultReach), kMostResultBits);
    factors.push_back(FixedPoint::narrow(factor, qnn::countBits(reach),
                                         resultBits + recipe.shiftBits));
  }
  return factors;
}

qnn::RescaleOp buildRescale(qnn::RequantizeOp op, ArrayRef<FixedPoint> factors,
                            const qnn::Recipe &recipe) {
  OpBuilder b(op);
  auto list = [&](int32_t FixedPoint::*field) {
    auto values = llvm::map_to_vector(factors, std::mem_fn(field));
    return b.getDenseI32ArrayAttr(ArrayRef(values).take_front(
        llvm::all_equal(values) ? 1 : values.size()));
  };
  auto rescale = qnn::RescaleOp::create(
      b, op.getLoc(), op.getType(), op.getInput(),
      list(&FixedPoint::multiplier), list(&FixedPoint::shift),
      recipe.productBits == 32 ? list(&FixedPoint::preShift) : nullptr,
      recipe.ties == qnn::Ties::Away ? b.getUnitAttr() : nullptr);
  rescale->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return rescale;
}

/// A rescale never falls as its input rises, so the bounds decide.
void dropIdleClip(qnn::RescaleOp op, qnn::RangeAnalysis &ranges) {
  auto clip = op.getInput().getDefiningOp<qnn::ClipOp>();
  if (!clip || !clip->hasOneUse())
    return;
  qnn::StoredRange before = op.apply(ranges.lookup(clip.getInput()));
  if (!llvm::equal(before.channels, op.apply(ranges.lookup(clip)).channels))
    return;
  if (clip.getInput().getDefiningOp() && !qnn::getTensorName(clip.getInput()))
    qnn::moveIdentity(clip, clip.getInput());
  op.getInputMutable().assign(clip.getInput());
  ranges.forget(clip);
  clip.erase();
}

void convertToFixedPoint(func::FuncOp function) {
  Builder b(function);
  qnn::addRecipeKeys(function,
                     b.getNamedAttr("integer_only", b.getBoolAttr(true)));
  qnn::Recipe recipe = qnn::Recipe::ofModel(function);
  qnn::RangeAnalysis ranges;
  function.walk([&](Operation *op) {
    auto requantize = dyn_cast<qnn::RequantizeOp>(op);
    if (!requantize)
      return ranges.record(op);
    qnn::RescaleOp rescale = buildRescale(
        requantize,
        chooseFactors(requantize, ranges.lookup(requantize.getInput()), recipe),
        recipe);
    requantize->replaceAllUsesWith(rescale);
    requantize.erase();
    dropIdleClip(rescale, ranges);
    ranges.record(rescale);
  });
}

struct ToFixedPointPass final : impl::ToFixedPointPassBase<ToFixedPointPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      convertToFixedPoint(function);
  }
};
} // namespace
} // namespace qopt
