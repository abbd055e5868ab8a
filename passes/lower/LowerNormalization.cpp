// Lowers the ops that divide by a statistic of each slice.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Reductions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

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

/// The mean of each slice, or for an uncentred op the real value 0.
static Value buildCentre(Builder &b, Operation *op, Value input,
                         ArrayRef<int64_t> axes) {
  Type type = op->getOperand(0).getType();
  auto standardize = dyn_cast<qnn::StandardizeOp>(op);
  if (!standardize || !standardize.getUncentred())
    return buildMean(b, type, input, axes);
  int64_t zero =
      qnn::isQuantized(type) ? qnn::QuantParams::of(type).getZeroPoint() : 0;
  Sizes shape = getSizes(input);
  for (int64_t axis : axes)
    shape[axis] = 1;
  return buildFilled(
      b, shape, qnn::buildStoredConstant(b, type, static_cast<double>(zero)));
}

/// `finish` gets each standardized element, then one of each of `others`.
static Value buildStandardized(Builder &b, Operation *op, Value input,
                               ArrayRef<int64_t> axes, FloatAttr epsilonAttr,
                               ValueRange others, ScalarBody finish) {
  Value mean = buildCentre(b, op, input, axes);
  Value squares = reduce(
      b, {input, mean}, axes, qnn::buildStoredConstant(b, input.getType(), 0),
      [](Builder &inner, ValueRange args) {
        Value centred = arith::SubFOp::create(inner, args[0], args[1]);
        return addUp(inner, arith::MulFOp::create(inner, centred, centred),
                     args[2]);
      });
  Value epsilon = arith::ConstantOp::create(b, epsilonAttr);
  Value factor = buildElementwise(
      b, getSizes(mean), b.getF32Type(),
      {squares, buildCount(b, b.getF32Type(), input, axes)},
      [&](Builder &inner, ValueRange args) {
        Value variance = arith::DivFOp::create(inner, args[0], args[1]);
        return math::RsqrtOp::create(
            inner, arith::AddFOp::create(inner, variance, epsilon));
      });
  SmallVector<Value> operands = {input, mean, factor};
  llvm::append_range(operands, others);
  return buildLike(b, op, operands, [&](Builder &inner, ValueRange args) {
    SmallVector<Value> rest(args.drop_front(2));
    rest[0] = arith::MulFOp::create(
        inner, arith::SubFOp::create(inner, args[0], args[1]), args[2]);
    return finish(inner, rest);
  });
}

static Value lowerLayerNorm(Builder &b, qnn::LayerNormOp op,
                            ValueRange operands) {
  qnn::Shape axes = llvm::to_vector(
      llvm::seq(op.getAxisAttr().getInt(), op.getType().getRank()));
  return buildStandardized(
      b, op, operands[0], axes, op.getEpsilonAttr(), operands.drop_front(),
      [](Builder &inner, ValueRange args) {
        return arith::AddFOp::create(
            inner, arith::MulFOp::create(inner, args[0], args[1]), args[2]);
      });
}

/// Rounded down, digit by digit, for `x` below 2^31.
static Value buildIntegerRoot(Builder &b, Value x) {
  Value root = buildI32(b, 0);
  for (int bit = 15; bit >= 0; --bit) {
    Value trial = arith::OrIOp::create(b, root, buildI32(b, 1 << bit));
    Value fits =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ule,
                              arith::MulIOp::create(b, trial, trial), x);
    root = arith::SelectOp::create(b, fits, trial, root);
  }
  return root;
}

/// A deviation has up to 16 bits and a sign. Each slice's are shifted left by
/// its `gain`, until the largest fills those bits, and then halved.
static Value buildIntegerStandardized(Builder &b, qnn::StandardizeOp op,
                                      Value input) {
  Type type = op.getInput().getType();
  ArrayRef<int64_t> axes = op.getAxes();
  auto count = static_cast<double>(countAlong(input, axes).get());
  // Each square loses this many bits, so that their sum stays below 2^30.
  int dropped = std::ilogb(count) + 1;
  double share = std::ldexp(count, -dropped);
  double epsilon = op.getEpsilon().convertToDouble() /
                   std::pow(qnn::QuantParams::of(type).getScale(), 2);
  auto leastPeak = static_cast<uint32_t>(std::max(1.0, std::sqrt(epsilon)));

  auto deviate = [&](Builder &inner, ValueRange args) -> Value {
    Value x = buildWidened(inner, args[0], qnn::isUnsigned(type));
    return arith::SubIOp::create(
        inner, x, buildWidened(inner, args[1], qnn::isUnsigned(type)));
  };
  auto amplify = [&](Builder &inner, ValueRange args) -> Value {
    return arith::DivSIOp::create(
        inner, arith::ShLIOp::create(inner, deviate(inner, args), args[2]),
        buildI32(inner, 2));
  };
  Value mean = buildCentre(b, op, input, axes);
  auto forEachSlice = [&](ValueRange operands, ScalarBody body) {
    return buildElementwise(b, getSizes(mean), b.getI32Type(), operands, body);
  };

  Value peak = reduce(
      b, {input, mean}, axes, buildI32(b, leastPeak),
      [&](Builder &inner, ValueRange args) {
        return arith::MaxSIOp::create(
            inner, math::AbsIOp::create(inner, deviate(inner, args)), args[2]);
      });
  Value gain = forEachSlice(peak, [](Builder &inner, ValueRange args) {
    return arith::SubIOp::create(
        inner, math::CountLeadingZerosOp::create(inner, args[0]),
        buildI32(inner, 16));
  });
  Value squares = reduce(
      b, {input, mean, gain}, axes, buildI32(b, 0),
      [&](Builder &inner, ValueRange args) {
        Value x = amplify(inner, args);
        Value square = arith::MulIOp::create(inner, x, x);
        return addUp(inner,
                     buildShiftRight(inner, square, buildI32(inner, dropped)),
                     args[3]);
      });

  // Epsilon counts as one more square, which is below 2^30 at the highest gain.
  int highestGain = llvm::countl_zero(leastPeak) - 16;
  int64_t epsilonTerm =
      std::llround(std::ldexp(epsilon * share, 2 * highestGain - 2));
  int factorBits = 30 - (dropped + 1) / 2;
  Value factor = forEachSlice({squares, gain}, [&](Builder &inner,
                                                   ValueRange args) {
    Value lost =
        arith::SubIOp::create(inner, buildI32(inner, highestGain), args[1]);
    Value term = buildShiftRight(inner, buildI32(inner, epsilonTerm),
                                 arith::AddIOp::create(inner, lost, lost));
    Value root =
        buildIntegerRoot(inner, arith::AddIOp::create(inner, args[0], term));
    return qnn::buildRoundedQuotient(
        inner,
        buildI32(inner, std::llround(std::ldexp(std::sqrt(share), factorBits))),
        root);
  });
  return buildLike(
      b, op, {input, mean, gain, factor}, [&](Builder &inner, ValueRange args) {
        Value scaled =
            arith::MulIOp::create(inner, amplify(inner, args), args[3]);
        return buildShiftRight(
            inner, scaled,
            buildI32(inner, factorBits - qnn::StandardizeOp::kFractionBits));
      });
}

static Value lowerStandardize(Builder &b, qnn::StandardizeOp op,
                              ValueRange operands) {
  if (qnn::isQuantized(op.getType()))
    return buildIntegerStandardized(b, op, operands[0]);
  return buildStandardized(b, op, operands[0], op.getAxes(),
                           op.getEpsilonAttr(), {},
                           [](Builder &, ValueRange args) { return args[0]; });
}

void populateNormalizationPatterns(const TypeConverter &converter,
                                   RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerSoftmax, lowerLayerNorm,
               lowerStandardize);
}

} // namespace qopt::lower
