// Lowers the ops that combine elements along axes.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

static Value lowerSum(Builder &b, qnn::ReduceSumOp op, ValueRange operands) {
  return buildSum(b, operands[0], op.getAxes());
}

static Value lowerMean(Builder &b, qnn::ReduceMeanOp op, ValueRange operands) {
  return buildMean(b, op.getType(), operands[0], op.getAxes());
}

static Value lowerMax(Builder &b, qnn::ReduceMaxOp op, ValueRange operands) {
  return buildLargest(b, op.getType(), operands[0], op.getAxes());
}

static Value lowerMin(Builder &b, qnn::ReduceMinOp op, ValueRange operands) {
  return reduce(b, operands[0], op.getAxes(),
                qnn::buildStoredConstant(b, op.getType(), INFINITY),
                [&](Builder &inner, ValueRange args) {
                  return qnn::buildMin(inner, op.getType(), args[0], args[1]);
                });
}

static Value lowerArgMax(Builder &b, qnn::ArgMaxOp op, ValueRange operands) {
  int64_t axis = op.getAxisAttr().getInt();
  Type i64 = b.getI64Type();
  Value largest = buildLargest(b, op.getInput().getType(), operands[0], axis);
  Value none = qnn::buildStoredConstant(b, i64, op.getLast() ? 0 : INFINITY);
  auto pick = [&](Builder &inner, ValueRange args) -> Value {
    Value index = arith::IndexCastOp::create(
        inner, i64, linalg::IndexOp::create(inner, axis));
    Value candidate = arith::SelectOp::create(
        inner, qnn::buildEqual(inner, args[0], args[1]), index, none);
    // Only NaN differs from itself.
    candidate = arith::SelectOp::create(
        inner, qnn::buildEqual(inner, args[0], args[0]), candidate, index);
    return op.getLast() ? qnn::buildMax(inner, i64, candidate, args[2])
                        : qnn::buildMin(inner, i64, candidate, args[2]);
  };
  return reduce(b, {operands[0], largest}, axis, none, pick);
}

/// linalg has no scan, so each step doubles how far back the sums reach.
static Value lowerCumSum(Builder &b, qnn::CumSumOp op, ValueRange operands) {
  Sizes shape = getSizes(op);
  Size length = shape[op.getAxis()];
  Value zero = qnn::buildStoredConstant(b, op.getType(), 0);
  auto shift = [&](Value input, int64_t distance) {
    qnn::Shape none(shape.size(), 0), amounts = none;
    amounts[op.getAxis()] = distance;
    const qnn::Shape &before = op.getReverse() ? none : amounts;
    const qnn::Shape &after = op.getReverse() ? amounts : none;
    return buildSlice(b, buildPad(b, input, before, after, zero), after, shape,
                      qnn::Shape(shape.size(), 1));
  };
  Value sums = op.getExclusive() ? shift(operands[0], 1) : operands[0];
  for (int64_t reach = 1;
       reach < (length.isFixed() ? length.get() : qnn::kMaxOpenScan);
       reach *= 2)
    sums = buildLike(b, op, {sums, shift(sums, reach)},
                     [](Builder &inner, ValueRange args) {
                       return qnn::buildAdd(inner, args[0], args[1]);
                     });
  return sums;
}

void populateReductionPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerSum, lowerMean, lowerMax, lowerMin,
               lowerArgMax, lowerCumSum);
}

} // namespace qopt::lower
