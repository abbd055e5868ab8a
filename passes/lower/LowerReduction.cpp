// Lowers the ops that combine elements along axes.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;

/// Folds `axes` into `start`, and leaves them with size 1. `combine` gets an
/// element of each input, then the value so far. Later inputs broadcast.
static Value reduce(Builder &b, ValueRange inputs, ArrayRef<int64_t> axes,
                    Value start, ScalarBody combine) {
  ArrayRef<int64_t> shape = getTensorType(inputs[0]).getShape();
  SmallVector<AffineMap> maps;
  for (Value input : inputs)
    maps.push_back(getBroadcastMap(getTensorType(input), shape));
  llvm::SmallBitVector dropped(shape.size());
  qnn::Shape kept, reduced(shape);
  for (int64_t axis : axes) {
    dropped.set(axis);
    reduced[axis] = 1;
  }
  for (size_t axis : llvm::seq(shape.size()))
    if (!dropped[axis])
      kept.push_back(shape[axis]);
  maps.push_back(b.getMultiDimIdentityMap(shape.size()).dropResults(dropped));
  Value result = buildFilled(b, kept, start);
  if (getTensorType(inputs[0]).getNumElements() > 0)
    result = buildGeneric(b, inputs, result, maps, combine);
  return buildReshape(b, result, reduced);
}

/// In any order, so that the loop vectorizes.
static Value addUp(Builder &b, Value term, Value sum) {
  if (!term.getType().isF32())
    return qnn::buildAdd(b, term, sum);
  return arith::AddFOp::create(b, term, sum, arith::FastMathFlags::reassoc);
}

static Value buildSum(Builder &b, Value input, ArrayRef<int64_t> axes) {
  return reduce(b, input, axes, qnn::buildStoredConstant(b, input.getType(), 0),
                [](Builder &inner, ValueRange args) {
                  return addUp(inner, args[0], args[1]);
                });
}

static Value buildCount(Builder &b, Value input, ArrayRef<int64_t> axes) {
  double count = 1;
  for (int64_t axis : axes)
    count *= static_cast<double>(getTensorType(input).getDimSize(axis));
  return qnn::buildStoredConstant(b, b.getF32Type(), count);
}

static Value buildMean(Builder &b, Value input, ArrayRef<int64_t> axes) {
  Value sum = buildSum(b, input, axes);
  return buildElementwise(
      b, getTensorType(sum).getShape(), b.getF32Type(),
      {sum, buildCount(b, input, axes)}, [](Builder &inner, ValueRange args) {
        return arith::DivFOp::create(inner, args[0], args[1]);
      });
}

/// `type` is the qnn type of `input`.
static Value buildLargest(Builder &b, Type type, Value input,
                          ArrayRef<int64_t> axes) {
  return reduce(b, input, axes, qnn::buildStoredConstant(b, type, -INFINITY),
                [&](Builder &inner, ValueRange args) {
                  return qnn::buildMax(inner, type, args[0], args[1]);
                });
}

static Value lowerSum(Builder &b, qnn::ReduceSumOp op, ValueRange operands) {
  return buildSum(b, operands[0], op.getAxes());
}

static Value lowerMean(Builder &b, qnn::ReduceMeanOp op, ValueRange operands) {
  return buildMean(b, operands[0], op.getAxes());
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
  ArrayRef<int64_t> shape = op.getType().getShape();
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
  for (int64_t reach = 1; reach < shape[op.getAxis()]; reach *= 2)
    sums = buildLike(b, op, {sums, shift(sums, reach)},
                     [](Builder &inner, ValueRange args) {
                       return qnn::buildAdd(inner, args[0], args[1]);
                     });
  return sums;
}

static Value lowerSoftmax(Builder &b, qnn::SoftmaxOp op, ValueRange operands) {
  int64_t axis = op.getAxisAttr().getInt();
  Value largest = buildLargest(b, op.getType(), operands[0], axis);
  Value powers = buildLike(
      b, op, {operands[0], largest}, [](Builder &inner, ValueRange args) {
        return math::ExpOp::create(
            inner, arith::SubFOp::create(inner, args[0], args[1]));
      });
  return buildLike(b, op, {powers, buildSum(b, powers, axis)},
                   [](Builder &inner, ValueRange args) {
                     return arith::DivFOp::create(inner, args[0], args[1]);
                   });
}

static Value lowerLayerNorm(Builder &b, qnn::LayerNormOp op,
                            ValueRange operands) {
  Value input = operands[0];
  qnn::Shape axes = llvm::to_vector(
      llvm::seq(op.getAxisAttr().getInt(), op.getType().getRank()));
  Value mean = buildMean(b, input, axes);
  Value squares = reduce(
      b, {input, mean}, axes, qnn::buildStoredConstant(b, op.getType(), 0),
      [](Builder &inner, ValueRange args) {
        Value centred = arith::SubFOp::create(inner, args[0], args[1]);
        return addUp(inner, arith::MulFOp::create(inner, centred, centred),
                     args[2]);
      });
  Value epsilon = arith::ConstantOp::create(b, op.getEpsilonAttr());
  Value factor = buildElementwise(
      b, getTensorType(mean).getShape(), b.getF32Type(),
      {squares, buildCount(b, input, axes)},
      [&](Builder &inner, ValueRange args) {
        Value variance = arith::DivFOp::create(inner, args[0], args[1]);
        return math::RsqrtOp::create(
            inner, arith::AddFOp::create(inner, variance, epsilon));
      });
  return buildLike(b, op, {input, mean, factor, operands[1], operands[2]},
                   [](Builder &inner, ValueRange args) {
                     Value y = arith::SubFOp::create(inner, args[0], args[1]);
                     y = arith::MulFOp::create(inner, y, args[2]);
                     y = arith::MulFOp::create(inner, y, args[3]);
                     return arith::AddFOp::create(inner, y, args[4]);
                   });
}

void populateReductionPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerSum, lowerMean, lowerMax, lowerMin,
               lowerArgMax, lowerCumSum, lowerSoftmax, lowerLayerNorm);
}

} // namespace qopt::lower
