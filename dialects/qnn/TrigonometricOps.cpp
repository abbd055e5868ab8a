// The rarer circular and hyperbolic functions, in terms of those that every
// target has.

#include "dialects/qnn/Number.h"
#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace qopt::qnn {

Value TanOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Number x{&b, args[0]}, sine = x.apply<math::SinOp>();
  return (sine / x.apply<math::CosOp>()).value;
}

Value AtanOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return math::AtanOp::create(b, args[0]);
}

/// Twice the angle whose tangent is `above / below`.
static Value doubleAngle(Number above, Number below) {
  return ((above / below).apply<math::AtanOp>() * 2).value;
}

Value AsinOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Number x{&b, args[0]}, toOne = x.lift(1) - x;
  return doubleAngle(x, (toOne * (x + 1)).apply<math::SqrtOp>() + 1);
}

Value AcosOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Number x{&b, args[0]}, above = (x.lift(1) - x).apply<math::SqrtOp>();
  return doubleAngle(above, (x + 1).apply<math::SqrtOp>());
}

/// Through the root, as the exponential overflows before the result does.
static Number coshOfMagnitude(Number magnitude, double sign) {
  Number root = (magnitude * 0.5).apply<math::ExpOp>(), half = root * 0.5;
  return half * root + root.lift(sign / 2) / root / root;
}

Value CoshOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return coshOfMagnitude(Number{&b, args[0]}.apply<math::AbsFOp>(), 1).value;
}

Value SinhOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Number x{&b, args[0]}, size = x.apply<math::AbsFOp>();
  Number rise = size.apply<math::ExpM1Op>();
  Number small = (rise + rise / (rise + 1)) * 0.5;
  Number large = coshOfMagnitude(size, -1);
  return small.where(size < 1, large).combine<math::CopySignOp>(x).value;
}

/// `log1p(excess)`, but for an `x` so large that the result is `log(2 x)`.
static Number logUnlessLarge(Number x, Number excess) {
  Number large = x.apply<math::LogOp>() + llvm::numbers::ln2;
  Number isLarge = x > 0x1p12;
  return large.where(isLarge, excess.apply<math::Log1pOp>());
}

Value AsinhOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Number x{&b, args[0]}, size = x.apply<math::AbsFOp>(), square = size * size;
  Number excess = size + square / ((square + 1).apply<math::SqrtOp>() + 1);
  return logUnlessLarge(size, excess).combine<math::CopySignOp>(x).value;
}

Value AcoshOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Number x{&b, args[0]}, beyond = x - 1, root = beyond.apply<math::SqrtOp>();
  return logUnlessLarge(x, beyond + root * (x + 1).apply<math::SqrtOp>()).value;
}

Value AtanhOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Number x{&b, args[0]}, size = x.apply<math::AbsFOp>(), twice = size * 2;
  return ((twice / (x.lift(1) - size)).apply<math::Log1pOp>() * 0.5)
      .combine<math::CopySignOp>(x)
      .value;
}

} // namespace qopt::qnn
