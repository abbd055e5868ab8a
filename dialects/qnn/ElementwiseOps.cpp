#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"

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

Value buildMax(ImplicitLocOpBuilder &b, Type type, Value lhs, Value rhs) {
  return buildByType<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(
      b, type, lhs, rhs);
}

Value buildMin(ImplicitLocOpBuilder &b, Type type, Value lhs, Value rhs) {
  return buildByType<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(
      b, type, lhs, rhs);
}

//===----------------------------------------------------------------------===//
// Binary ops
//===----------------------------------------------------------------------===//

/// Folds the int64 scalars and vectors that shapes are computed from. All other
/// constants are left to qopt-fuse-constant.
static OpFoldResult
foldShapeArithmetic(Operation *op,
                    function_ref<APInt(const APInt &, const APInt &)> apply) {
  RankedTensorType type = getTensorType(op->getResult(0));
  if (!type.getElementType().isSignlessInteger(64) || type.getRank() > 1 ||
      !type.hasStaticShape())
    return {};
  auto lhs = getConstantIntegers(op->getOperand(0));
  auto rhs = getConstantIntegers(op->getOperand(1));
  if (!lhs || !rhs)
    return {};
  auto at = [](ArrayRef<int64_t> values, int64_t i) {
    return APInt(64, values[values.size() == 1 ? 0 : i], /*isSigned=*/true);
  };
  SmallVector<APInt> values;
  for (int64_t i : llvm::seq(type.getNumElements()))
    values.push_back(apply(at(*lhs, i), at(*rhs, i)));
  return DenseElementsAttr::get(type, values);
}

Value AddOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildByType<arith::AddFOp, arith::AddIOp>(b, getType(), args[0],
                                                   args[1]);
}
OpFoldResult AddOp::fold(FoldAdaptor) {
  return foldShapeArithmetic(*this, std::plus<>());
}

Value SubOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildByType<arith::SubFOp, arith::SubIOp>(b, getType(), args[0],
                                                   args[1]);
}
OpFoldResult SubOp::fold(FoldAdaptor) {
  return foldShapeArithmetic(*this, std::minus<>());
}

Value MulOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildByType<arith::MulFOp, arith::MulIOp>(b, getType(), args[0],
                                                   args[1]);
}
OpFoldResult MulOp::fold(FoldAdaptor) {
  return foldShapeArithmetic(*this, std::multiplies<>());
}

Value DivOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  if (isa<FloatType>(args[0].getType()))
    return arith::DivFOp::create(b, args[0], args[1]);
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
OpFoldResult DivOp::fold(FoldAdaptor) {
  return foldShapeArithmetic(*this, [](const APInt &lhs, const APInt &rhs) {
    return rhs.isZero() ? rhs : lhs.sdiv(rhs);
  });
}

Value MaxOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildMax(b, getType(), args[0], args[1]);
}
OpFoldResult MaxOp::fold(FoldAdaptor) {
  return foldShapeArithmetic(*this, llvm::APIntOps::smax);
}

Value MinOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildMin(b, getType(), args[0], args[1]);
}
OpFoldResult MinOp::fold(FoldAdaptor) {
  return foldShapeArithmetic(*this, llvm::APIntOps::smin);
}

//===----------------------------------------------------------------------===//
// Unary ops
//===----------------------------------------------------------------------===//

Value SqrtOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return math::SqrtOp::create(b, args[0]);
}

Value ExpOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return math::ExpOp::create(b, args[0]);
}

Value TanhOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return math::TanhOp::create(b, args[0]);
}

Value SigmoidOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Value one = buildStoredConstant(b, getType(), 1);
  Value power = math::ExpOp::create(b, arith::NegFOp::create(b, args[0]));
  return arith::DivFOp::create(b, one, arith::AddFOp::create(b, one, power));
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

Value CastOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  Type from = getInput().getType(), storage = getStorageType(getType());
  bool fromFloat = isa<FloatType>(args[0].getType());
  if (storage.isInteger(1)) {
    Value zero = buildStoredConstant(b, from, 0);
    if (fromFloat)
      return arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, args[0], zero);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, args[0], zero);
  }
  return convertScalarToDtype(b, b.getLoc(), args[0], storage,
                              isUnsigned(fromFloat ? getType() : from));
}

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  // Shapes pass through int32 in some exporters.
  auto values = dyn_cast_if_present<DenseIntElementsAttr>(adaptor.getInput());
  auto isIndexLike = [](Type type) {
    return type.isSignlessInteger(32) || type.isSignlessInteger(64);
  };
  Type element = getType().getElementType();
  if (!values || !isIndexLike(values.getElementType()) ||
      !isIndexLike(element) || !getType().hasStaticShape())
    return {};
  return values.mapValues(element, [&](const APInt &value) {
    return value.sextOrTrunc(element.getIntOrFloatBitWidth());
  });
}

} // namespace qopt::qnn
