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

static Value buildSmallest(Builder &b, Type type, Value input,
                           ArrayRef<int64_t> axes) {
  return reduce(b, input, axes, qnn::buildStoredConstant(b, type, INFINITY),
                [&](Builder &inner, ValueRange args) {
                  return qnn::buildMin(inner, type, args[0], args[1]);
                });
}

static Value lowerMin(Builder &b, qnn::ReduceMinOp op, ValueRange operands) {
  return buildSmallest(b, op.getType(), operands[0], op.getAxes());
}

static Value lowerProd(Builder &b, qnn::ReduceProdOp op, ValueRange operands) {
  return reduce(b, operands[0], op.getAxes(),
                qnn::buildStoredConstant(b, op.getType(), 1),
                [](Builder &inner, ValueRange args) {
                  return qnn::buildMul(inner, args[0], args[1]);
                });
}

template <typename Op, auto BuildExtreme>
static Value lowerArg(Builder &b, Op op, ValueRange operands) {
  int64_t axis = op.getAxisAttr().getInt();
  Type i64 = b.getI64Type();
  Value extreme = BuildExtreme(b, op.getInput().getType(), operands[0], axis);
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
  return reduce(b, {operands[0], extreme}, axis, none, pick);
}

/// linalg has no scan, so each step doubles how far back the totals reach.
template <typename Op, auto Combine, int Neutral>
static Value lowerScan(Builder &b, Op op, ValueRange operands) {
  Sizes shape = getSizes(op);
  Size length = shape[op.getAxis()];
  Value neutral = qnn::buildStoredConstant(b, op.getType(), Neutral);
  auto shift = [&](Value input, int64_t distance) {
    qnn::Shape none(shape.size(), 0), amounts = none;
    amounts[op.getAxis()] = distance;
    const qnn::Shape &before = op.getReverse() ? none : amounts;
    const qnn::Shape &after = op.getReverse() ? amounts : none;
    return buildSlice(b, buildPad(b, input, before, after, neutral), after,
                      shape, qnn::Shape(shape.size(), 1));
  };
  Value totals = op.getExclusive() ? shift(operands[0], 1) : operands[0];
  for (int64_t reach = 1;
       reach < (length.isFixed() ? length.get() : qnn::kMaxOpenScan);
       reach *= 2)
    totals = buildLike(b, op, {totals, shift(totals, reach)},
                       [](Builder &inner, ValueRange args) {
                         return Combine(inner, args[0], args[1]);
                       });
  return totals;
}

void populateReductionPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerSum, lowerMean, lowerMax, lowerMin,
               lowerProd, lowerArg<qnn::ArgMaxOp, buildLargest>,
               lowerArg<qnn::ArgMinOp, buildSmallest>,
               lowerScan<qnn::CumSumOp, qnn::buildAdd, 0>,
               lowerScan<qnn::CumProdOp, qnn::buildMul, 1>);
}

} // namespace qopt::lower
