#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "dialects/qnn/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace qopt::qnn {

Value buildStoredConstant(ImplicitLocOpBuilder &b, Type type, double value) {
  Type storage = getStorageType(type);
  if (isa<FloatType>(storage))
    return arith::ConstantOp::create(b, b.getFloatAttr(storage, value));
  APSInt stored(storage.getIntOrFloatBitWidth(), isUnsigned(type));
  bool isExact = false;
  APFloat(value).convertToInteger(stored, APFloat::rmTowardZero, &isExact);
  return arith::ConstantOp::create(b, b.getIntegerAttr(storage, stored));
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
static Value buildByType(ImplicitLocOpBuilder &b, Type type, Value lhs,
                         Value rhs) {
  if (isa<FloatType>(lhs.getType()))
    return FloatOp::create(b, lhs, rhs);
  if (isUnsigned(type))
    return UnsignedOp::create(b, lhs, rhs);
  return SignedOp::create(b, lhs, rhs);
}

Value buildMul(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  return buildByType<arith::MulFOp, arith::MulIOp>(b, lhs.getType(), lhs, rhs);
}

Value buildAdd(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  return buildByType<arith::AddFOp, arith::AddIOp>(b, lhs.getType(), lhs, rhs);
}

Value buildMax(ImplicitLocOpBuilder &b, Type type, Value lhs, Value rhs) {
  return buildByType<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(
      b, type, lhs, rhs);
}

Value buildMin(ImplicitLocOpBuilder &b, Type type, Value lhs, Value rhs) {
  return buildByType<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(
      b, type, lhs, rhs);
}

Value buildCentred(ImplicitLocOpBuilder &b, Type type, Value stored) {
  Value wide = convertScalarToDtype(b, b.getLoc(), stored, b.getI32Type(),
                                    isUnsigned(type));
  auto zeroPoint = static_cast<double>(QuantParams::of(type).getZeroPoint());
  return b.createOrFold<arith::SubIOp>(
      wide, buildStoredConstant(b, b.getI32Type(), zeroPoint));
}

/// The exact quotient of unsigned 32-bit numbers. Vectors cannot divide, but
/// the one division here depends on the divisor alone, and so leaves a row's
/// loop.
static Value divideByReciprocal(ImplicitLocOpBuilder &b, Value x,
                                Value divisor) {
  Value reciprocal = arith::DivUIOp::create(
      b, buildStoredConstant(b, x.getType(), -1), divisor);
  // This is too low by at most 1.
  Value estimate = arith::MulUIExtendedOp::create(b, x, reciprocal).getHigh();
  Value rest =
      arith::SubIOp::create(b, x, arith::MulIOp::create(b, estimate, divisor));
  Value isLow =
      arith::CmpIOp::create(b, arith::CmpIPredicate::uge, rest, divisor);
  return arith::AddIOp::create(b, estimate,
                               arith::ExtUIOp::create(b, x.getType(), isLow));
}

Value buildRoundedQuotient(ImplicitLocOpBuilder &b, Value lhs, Value rhs,
                           bool byReciprocal) {
  Value zero = buildStoredConstant(b, lhs.getType(), 0);
  Value one = buildStoredConstant(b, lhs.getType(), 1);
  // Unsigned magnitudes have room for half the divisor.
  Value divisor = arith::MaxUIOp::create(b, math::AbsIOp::create(b, rhs), one);
  Value raised = arith::AddIOp::create(b, math::AbsIOp::create(b, lhs),
                                       arith::ShRUIOp::create(b, divisor, one));
  Value quotient = byReciprocal ? divideByReciprocal(b, raised, divisor)
                                : arith::DivUIOp::create(b, raised, divisor);
  Value isNegative = arith::CmpIOp::create(
      b, arith::CmpIPredicate::slt, arith::XOrIOp::create(b, lhs, rhs), zero);
  return arith::SelectOp::create(
      b, isNegative, arith::SubIOp::create(b, zero, quotient), quotient);
}

//===----------------------------------------------------------------------===//
// Binary ops
//===----------------------------------------------------------------------===//

/// `power` is that of the right operand's scale in the result's.
static LogicalResult verifyMultiplicative(Operation *op, int power) {
  if (!isQuantized(op->getResult(0).getType()))
    return success();
  QuantParams lhs = QuantParams::of(op->getOperand(0));
  QuantParams rhs = QuantParams::of(op->getOperand(1));
  if ((lhs.width == 32 && !lhs.isSymmetric()) ||
      (rhs.width == 32 && !rhs.isSymmetric()))
    return op->emitOpError("takes no zero point for 32 bits");
  double scale = lhs.getScale() * std::pow(rhs.getScale(), power);
  QuantParams result = QuantParams::of(op->getResult(0));
  if (!result.isAccumulator() ||
      std::abs(result.getScale() - scale) > 0x1p-22 * scale)
    return op->emitOpError()
           << "needs a result of 32 bits on the scale " << scale;
  return success();
}

LogicalResult MulOp::verify() { return verifyMultiplicative(*this, 1); }
LogicalResult DivOp::verify() { return verifyMultiplicative(*this, -1); }

Value AddOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildAdd(b, args[0], args[1]);
}
Value SubOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildByType<arith::SubFOp, arith::SubIOp>(b, getType(), args[0],
                                                   args[1]);
}
Value MulOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  if (isQuantized(getType())) {
    Value lhs = buildCentred(b, getLhs().getType(), args[0]);
    return arith::MulIOp::create(b, lhs,
                                 buildCentred(b, getRhs().getType(), args[1]));
  }
  return buildByType<arith::MulFOp, arith::MulIOp>(b, getType(), args[0],
                                                   args[1]);
}
Value DivOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  if (isa<FloatType>(args[0].getType()))
    return arith::DivFOp::create(b, args[0], args[1]);
  if (isQuantized(getType())) {
    Value lhs = buildCentred(b, getLhs().getType(), args[0]);
    ArrayRef<int64_t> divisors = getRhs().getType().getShape();
    bool byReciprocal = (divisors.empty() || divisors.back() == 1) &&
                        Recipe::ofModel(*this).productBits == 64;
    return buildRoundedQuotient(
        b, lhs, buildCentred(b, getRhs().getType(), args[1]), byReciprocal);
  }
  // The processor traps on x / 0 and on the lowest value / -1. For both
  // divisors the answer is x times the divisor.
  auto equals = [&](double value) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, args[1],
                                 buildStoredConstant(b, getType(), value));
  };
  Value traps = arith::OrIOp::create(b, equals(0), equals(-1));
  Value divisor = arith::SelectOp::create(
      b, traps, buildStoredConstant(b, getType(), 1), args[1]);
  Value quotient = buildByType<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(
      b, getType(), args[0], divisor);
  return arith::SelectOp::create(
      b, traps, arith::MulIOp::create(b, args[0], args[1]), quotient);
}
Value MaxOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildMax(b, getType(), args[0], args[1]);
}
Value MinOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildMin(b, getType(), args[0], args[1]);
}
//===----------------------------------------------------------------------===//
// Unary ops
//===----------------------------------------------------------------------===//

Value AbsOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  if (isa<FloatType>(args[0].getType()))
    return math::AbsFOp::create(b, args[0]);
  if (isUnsigned(getType()))
    return args[0];
  return math::AbsIOp::create(b, args[0]);
}

Value NegOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  if (isa<FloatType>(args[0].getType()))
    return arith::NegFOp::create(b, args[0]);
  return arith::SubIOp::create(b, buildStoredConstant(b, getType(), 0),
                               args[0]);
}

Value SignOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  auto number = [&](double x) { return buildStoredConstant(b, getType(), x); };
  Value x = args[0];
  // An unsigned type stores -1 as 0.
  Value one = number(1), minusOne = number(-1), zero = number(0);
  if (!isa<FloatType>(x.getType()))
    return buildMax(b, getType(), buildMin(b, getType(), x, one), minusOne);
  Value isAbove = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, x, zero);
  Value isBelow = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, zero);
  // Adding 0 keeps NaN, and turns -0 into 0.
  Value otherwise =
      arith::SelectOp::create(b, isBelow, minusOne, buildAdd(b, x, zero));
  return arith::SelectOp::create(b, isAbove, one, otherwise);
}

Value ReluOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  int64_t zero =
      isQuantized(getType()) ? QuantParams::of(getType()).getZeroPoint() : 0;
  return buildMax(b, getType(), args[0],
                  buildStoredConstant(b, getType(), static_cast<double>(zero)));
}

LogicalResult ReluOp::verify() {
  if (isQuantized(getType()) &&
      !llvm::all_equal(QuantParams::of(getType()).zeroPoints))
    return emitOpError("needs one zero point for all channels");
  return success();
}

Value ClipOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Value min = buildStoredConstant(b, getType(), getMin().convertToDouble());
  Value max = buildStoredConstant(b, getType(), getMax().convertToDouble());
  return buildMin(b, getType(), buildMax(b, getType(), args[0], min), max);
}

LogicalResult ClipOp::verify() {
  if (getMin().isNaN() || getMax().isNaN())
    return emitOpError("has a bound that is NaN");
  if (isQuantized(getType()) &&
      (failed(verifyStoredValue(*this, "min", getMin())) ||
       failed(verifyStoredValue(*this, "max", getMax()))))
    return failure();
  return success();
}

double ClipOp::getInjectedValue() {
  return std::min(std::max(0.0, getMin().convertToDouble()),
                  getMax().convertToDouble());
}

void ClipOp::quantizeAttributes(const QuantParams &params) {
  setMin(params.quantize(getMin()));
  setMax(params.quantize(getMax()));
}

//===----------------------------------------------------------------------===//
// CastOp
//===----------------------------------------------------------------------===//

/// Rounds an f32 to its upper 16 bits, ties to even. The instructions for that
/// are not on every processor, and flush subnormal numbers.
static Value roundToBFloat16(ImplicitLocOpBuilder &b, Value real) {
  auto number = [&](double value) {
    return buildStoredConstant(b, b.getI32Type(), value);
  };
  Value bits = arith::BitcastOp::create(b, b.getI32Type(), real);
  Value upper = arith::ShRUIOp::create(b, bits, number(16));
  Value isOdd = arith::AndIOp::create(b, upper, number(1));
  Value half = arith::AddIOp::create(b, isOdd, number(0x7FFF));
  Value raised = arith::AddIOp::create(b, bits, half);
  Value rounded = arith::BitcastOp::create(
      b, real.getType(), arith::AndIOp::create(b, raised, number(-0x10000)));
  Value isNumber =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, real, real);
  return arith::SelectOp::create(b, isNumber, rounded, real);
}

Value CastOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Type from = getInput().getType(), storage = getStorageType(getType());
  bool fromFloat = isa<FloatType>(args[0].getType());
  if (storage.isInteger(1)) {
    Value zero = buildStoredConstant(b, from, 0);
    if (fromFloat)
      return arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, args[0], zero);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, args[0], zero);
  }
  Value result = convertScalarToDtype(b, b.getLoc(), args[0], storage,
                                      isUnsigned(fromFloat ? getType() : from));
  return getType().getElementType().isBF16() ? roundToBFloat16(b, result)
                                             : result;
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  return foldShapeArithmetic(*this);
}

} // namespace qopt::qnn
