#include "dialects/qnn/RangeAnalysis.h"

#include "dialects/qnn/QnnOps.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt::qnn {

RangeAnalysis::RangeAnalysis(Operation *root) {
  root->walk([&](Operation *op) { record(op); });
}

bool RangeAnalysis::appliesTo(Operation *op) {
  return isa<QuantizableOpInterface>(op) &&
         isQuantized(op->getResult(0).getType());
}

StoredRange RangeAnalysis::lookup(Value value) const {
  if (auto found = ranges.find(value); found != ranges.end())
    return found->second;
  return isQuantized(value.getType()) ? StoredRange::ofStorage(value.getType())
                                      : StoredRange();
}

StoredRange RangeAnalysis::prove(Operation *op) const {
  auto provable = dyn_cast<StoredRangeOpInterface>(op);
  if (!provable)
    return StoredRange::ofStorage(op->getResult(0).getType());
  return provable.inferStoredRange(llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return lookup(operand); }));
}

void RangeAnalysis::record(Operation *op) {
  if (appliesTo(op))
    record(op->getResult(0), prove(op));
}

void RangeAnalysis::record(Value result, const StoredRange &range) {
  // After an overflow, any value is possible.
  ranges[result] = range.fits(result.getType())
                       ? range
                       : StoredRange::ofStorage(result.getType());
}

std::optional<int64_t> countAveraged(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<int64_t>>(op)
      .Case<ReduceMeanOp, StandardizeOp>([](auto mean) {
        return countReduced(mean.getInput(), mean.getAxes());
      })
      .Case<AveragePoolOp, GlobalAveragePoolOp>(
          [](auto pool) -> std::optional<int64_t> {
            Shape sizes = pool.getGeometry().sizes;
            if (ShapedType::isDynamicShape(sizes))
              return std::nullopt;
            return ShapedType::getNumElements(sizes);
          })
      .Default(std::optional<int64_t>(0));
}

bool hasRoomForInnerSums(Operation *op) {
  int64_t count = countAveraged(op).value_or(0);
  if (count == 0)
    return true;
  QuantParams input = QuantParams::of(op->getOperand(0));
  int64_t span = input.max - std::min<int64_t>(input.min, 0);
  // The squares of a longer slice would each lose too many bits.
  return count <= INT32_MAX / std::max<int64_t>(1, span) &&
         (!isa<StandardizeOp>(op) || count < (1 << 22));
}

} // namespace qopt::qnn
