#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace qopt::qnn {

using ScalarBuilder = ImplicitLocOpBuilder;

static Value number(ScalarBuilder &b, double value) {
  return buildStoredConstant(b, b.getF32Type(), value);
}

static Value times(ScalarBuilder &b, Value x, Value y) {
  return arith::MulFOp::create(b, x, y);
}

/// `slope * x + offset`.
static Value line(ScalarBuilder &b, Value x, double slope, double offset) {
  return arith::AddFOp::create(b, times(b, x, number(b, slope)),
                               number(b, offset));
}

static Value clampToUnit(ScalarBuilder &b, Value x) {
  return arith::MinimumFOp::create(
      b, arith::MaximumFOp::create(b, x, number(b, 0)), number(b, 1));
}

static Value unlessNegative(ScalarBuilder &b, Value x, Value otherwise) {
  Value isNegative =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, number(b, 0));
  return arith::SelectOp::create(b, isNegative, otherwise, x);
}

/// In a form whose exponential cannot overflow.
static Value softplus(ScalarBuilder &b, Value x) {
  Value decay = math::ExpOp::create(
      b, arith::NegFOp::create(b, math::AbsFOp::create(b, x)));
  return arith::AddFOp::create(b, arith::MaximumFOp::create(b, x, number(b, 0)),
                               math::Log1pOp::create(b, decay));
}

Value SqrtOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::SqrtOp::create(b, args[0]);
}

Value ExpOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::ExpOp::create(b, args[0]);
}

Value LogOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::LogOp::create(b, args[0]);
}

Value SinOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::SinOp::create(b, args[0]);
}

Value CosOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::CosOp::create(b, args[0]);
}

Value ErfOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::ErfOp::create(b, args[0]);
}

Value TanhOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::TanhOp::create(b, args[0]);
}

Value FloorOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::FloorOp::create(b, args[0]);
}

Value CeilOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::CeilOp::create(b, args[0]);
}

Value RoundOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return math::RoundEvenOp::create(b, args[0]);
}

Value SigmoidOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  Value one = number(b, 1);
  Value power = math::ExpOp::create(b, arith::NegFOp::create(b, args[0]));
  return arith::DivFOp::create(b, one, arith::AddFOp::create(b, one, power));
}

Value SoftplusOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return softplus(b, args[0]);
}

Value MishOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return times(b, args[0], math::TanhOp::create(b, softplus(b, args[0])));
}

Value HardSwishOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return times(b, args[0], clampToUnit(b, line(b, args[0], 1.0 / 6, 0.5)));
}

Value HardSigmoidOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return clampToUnit(b, line(b, args[0], getAlpha().convertToFloat(),
                             getBeta().convertToFloat()));
}

Value LeakyReluOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return unlessNegative(
      b, args[0], times(b, args[0], number(b, getAlpha().convertToFloat())));
}

Value EluOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return unlessNegative(b, args[0],
                        times(b, math::ExpM1Op::create(b, args[0]),
                              number(b, getAlpha().convertToFloat())));
}

Value GeluOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  Value x = args[0], step;
  if (getApproximate()) {
    double factor = llvm::numbers::sqrt2 * llvm::numbers::inv_sqrtpi;
    step = math::TanhOp::create(
        b, times(b, x, line(b, times(b, x, x), 0.044715 * factor, factor)));
  } else {
    step = math::ErfOp::create(
        b, times(b, x, number(b, llvm::numbers::inv_sqrt2)));
  }
  return times(b, x, line(b, step, 0.5, 0.5));
}

Value PReluOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return unlessNegative(b, args[0], times(b, args[0], args[1]));
}

Value RemainderOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  return arith::RemFOp::create(b, args[0], args[1]);
}

Value PowOp::buildScalar(ScalarBuilder &b, ValueRange args) {
  Type stored = args[0].getType();
  Type real = stored.isF32() ? stored : b.getF64Type();
  auto convert = [&](Value value, Type to, Value signedLike) {
    return convertScalarToDtype(b, b.getLoc(), value, to,
                                isUnsigned(signedLike.getType()));
  };
  Value base = convert(args[0], real, getLhs());
  Value exponent = convert(args[1], real, getRhs());
  return convert(math::PowFOp::create(b, base, exponent), stored, getLhs());
}

} // namespace qopt::qnn
