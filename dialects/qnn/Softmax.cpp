#include "dialects/qnn/Softmax.h"

#include "dialects/qnn/Builders.h"

using namespace mlir;

namespace qopt::qnn {

UndividedSoftmax createUndividedSoftmax(OpBuilder &b, Location loc,
                                        Value scores) {
  Shape axes = {getTensorType(scores).getRank() - 1};
  Value shifted = SubOp::create(b, loc, scores.getType(), scores,
                                create<ReduceMaxOp>(b, loc, scores, axes));
  Value weights = ExpOp::create(b, loc, shifted);
  return {weights, create<ReduceSumOp>(b, loc, weights, axes)};
}

/// Whether `result` is an `Op` along the last axis of `input`, and is read
/// once.
template <typename Op>
static bool reducesRows(Value result, Value input) {
  auto op = result.getDefiningOp<Op>();
  return op && op->hasOneUse() && op.getInput() == input &&
         op.getAxes().equals(getTensorType(input).getRank() - 1);
}

Value matchUndividedSoftmax(UndividedSoftmax softmax) {
  auto exp = softmax.weights.getDefiningOp<ExpOp>();
  auto shift = exp ? exp.getInput().getDefiningOp<SubOp>() : nullptr;
  bool fits = shift && shift->hasOneUse() && softmax.weights.hasNUses(2) &&
              reducesRows<ReduceSumOp>(softmax.total, softmax.weights) &&
              reducesRows<ReduceMaxOp>(shift.getRhs(), shift.getLhs()) &&
              shift.getLhs().hasNUses(2);
  return fits ? shift.getLhs() : Value();
}

Value createNanGuard(OpBuilder &b, Location loc, Value input) {
  RankedTensorType type = getTensorType(input);
  Value isNumber =
      EqualOp::create(b, loc, type.clone(b.getI1Type()), input, input);
  return WhereOp::create(b, loc, type, isNumber, input,
                         createScalar(b, loc, 0));
}

Value matchNanGuard(Value result) {
  auto where = result.getDefiningOp<WhereOp>();
  if (!where || !where.getCondition().hasOneUse())
    return nullptr;
  Value condition = where.getCondition();
  Value input = where.getIfTrue(), other = where.getIfFalse();
  if (auto negation = condition.getDefiningOp<NotOp>()) {
    condition = negation.getInput();
    std::swap(input, other);
  }
  auto equal = condition.getDefiningOp<EqualOp>();
  bool fits = equal && equal->hasOneUse() && equal.getLhs() == input &&
              equal.getRhs() == input && input.hasNUses(3) &&
              input.getType() == result.getType() &&
              getUniformFloat(other) == 0.0F;
  return fits ? input : nullptr;
}

} // namespace qopt::qnn
