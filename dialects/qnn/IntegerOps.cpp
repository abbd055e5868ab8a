#include "dialects/qnn/QnnOps.h"

#include <cmath>

using namespace mlir;

namespace qopt::qnn {

//===----------------------------------------------------------------------===//
// RescaleOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> RescaleOp::inferShape() { return inferBroadcastShape(*this); }

LogicalResult RescaleOp::verify() {
  if (failed(verifyScalesStayOnAxis(*this)))
    return failure();
  QuantParams from = QuantParams::of(getInput());
  QuantParams to = QuantParams::of(getResult());
  if ((from.width == 32 && !from.isSymmetric()) ||
      (to.width == 32 && !to.isSymmetric()))
    return emitOpError("takes no zero point for 32 bits");
  size_t channels = std::max(from.getNumChannels(), to.getNumChannels());
  auto check = [&](StringRef name, ArrayRef<int32_t> list,
                   int32_t max) -> LogicalResult {
    if ((list.size() == 1 || list.size() == channels) &&
        llvm::all_of(list, [&](int32_t x) { return x >= 0 && x <= max; }))
      return success();
    return emitOpError() << "needs one of " << name << ", or one per scale, "
                         << "from 0 to " << max;
  };
  if (getPreShifts() &&
      failed(check("pre_shifts", *getPreShifts(), FixedPoint::kMaxNarrowShift)))
    return failure();
  return success(succeeded(check("multipliers", getMultipliers(), INT32_MAX)) &&
                 succeeded(check("shifts", getShifts(),
                                 getPreShifts() ? FixedPoint::kMaxNarrowShift
                                                : FixedPoint::kMaxWideShift)));
}

FixedPoint RescaleOp::getFactor(size_t channel) {
  auto pick = [&](ArrayRef<int32_t> list) {
    return list[list.size() > 1 ? channel : 0];
  };
  return {pick(getMultipliers()), pick(getShifts()),
          getPreShifts() ? pick(*getPreShifts()) : 0};
}

StoredRange RescaleOp::apply(const StoredRange &input) {
  QuantParams from = QuantParams::of(getInput());
  QuantParams to = QuantParams::of(getResult());
  StoredRange range;
  for (size_t c :
       llvm::seq(std::max(from.getNumChannels(), to.getNumChannels()))) {
    auto convert = [&](int64_t stored) {
      int64_t scaled =
          getFactor(c).apply(stored - from.getZeroPoint(c),
                             getPreShifts().has_value(), getTiesAway());
      return std::clamp(scaled + to.getZeroPoint(c), to.min, to.max);
    };
    range.channels.push_back({convert(input[c].min), convert(input[c].max)});
  }
  return range;
}

StoredRange RescaleOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  StoredRange range = apply(operands[0]);
  return isPerAxis(getType()) ? range : StoredRange{{range.getHull()}};
}

//===----------------------------------------------------------------------===//
// LookupOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> LookupOp::inferShape() {
  return Shape(getInput().getType().getShape());
}

LogicalResult LookupOp::verify() {
  QuantParams input = QuantParams::of(getInput());
  if (input.width > 16)
    return emitOpError("needs an input of at most 16 bits");
  int64_t entries = input.max - input.min + 1;
  if (getTensorType(getTable()).getDimSize(0) != entries)
    return emitOpError() << "needs a table of " << entries << " entries";
  return success();
}

StoredRange LookupOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  ElementsAttr table = getConstant(getTable());
  if (!table)
    return operands[1];
  IntegerView entries(table, isUnsigned(getType()));
  int64_t lowest = QuantParams::of(getInput()).min;
  Interval reached{INT64_MAX, INT64_MIN};
  for (int64_t x = operands[0][0].min; x <= operands[0][0].max; ++x)
    reached = {std::min(reached.min, entries[x - lowest]),
               std::max(reached.max, entries[x - lowest])};
  return {{reached}};
}

//===----------------------------------------------------------------------===//
// StandardizeOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> StandardizeOp::inferShape() {
  if (failed(inferReducedShape(*this, getAxes())))
    return failure();
  return Shape(getInput().getType().getShape());
}

void StandardizeOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxes(moveAxes(getAxes(), permutation));
}

LogicalResult StandardizeOp::verify() {
  if (!isQuantized(getType()))
    return success();
  QuantParams input = QuantParams::of(getInput());
  QuantParams result = QuantParams::of(getResult());
  if (input.width > 16 || !result.isAccumulator() ||
      result.getScale() != std::ldexp(1, -kFractionBits))
    return emitOpError("needs an input of at most 16 bits, and a result of 32 "
                       "on a scale of 2^-12");
  if (!(std::sqrt(getEpsilon().convertToDouble()) <=
        kMaxEpsilonSteps * input.getScale()))
    return emitOpError("has an epsilon that is negative, or too large for its "
                       "input's scale");
  return success();
}

StoredRange StandardizeOp::inferStoredRange(ArrayRef<StoredRange>) {
  // No value lies further out than the root of their number. Twice that covers
  // the rounding.
  int64_t count =
      std::min(countReduced(getInput(), getAxes()).value_or(INT32_MAX),
               int64_t{INT32_MAX});
  auto bound = static_cast<int64_t>(
      std::ldexp(std::sqrt(static_cast<double>(count)), kFractionBits + 1));
  return {{{-bound, bound}}};
}

} // namespace qopt::qnn
