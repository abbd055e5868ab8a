#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Traits.h"

using namespace mlir;

namespace qopt::qnn {

/// Without its fraction, a float is the power of two below it.
static constexpr int32_t kExponentBits = 0x7F800000;

static Interval getLevelLimits(uint64_t bits, Levels levels) {
  if (levels == Levels::Unsigned)
    return {0, static_cast<int64_t>(llvm::maxUIntN(bits))};
  auto width = static_cast<int64_t>(bits);
  return {llvm::minIntN(width) + (levels == Levels::Narrow ? 1 : 0),
          llvm::maxIntN(width)};
}

Interval FakeQuantOp::getLimits() {
  return getLevelLimits(getBits(), getLevels());
}

float FakeQuantOp::getStep(float scale) {
  if (!getPowerOfTwo())
    return scale;
  return llvm::bit_cast<float>(
      llvm::bit_cast<int32_t>(scale * llvm::numbers::sqrt2f) & kExponentBits);
}

namespace {
/// One element on its grid. All values count steps from the zero point.
struct GridPoint {
  template <typename Op>
  GridPoint(ImplicitLocOpBuilder &b, Op op, ValueRange args) : step(args[1]) {
    Type real = b.getF32Type(), integer = b.getI32Type();
    if (op.getPowerOfTwo()) {
      Value raised = arith::MulFOp::create(
          b, step, buildStoredConstant(b, real, llvm::numbers::sqrt2f));
      Value bits = arith::BitcastOp::create(b, integer, raised);
      bits = arith::AndIOp::create(
          b, bits, buildStoredConstant(b, integer, kExponentBits));
      step = arith::BitcastOp::create(b, real, bits);
    }
    auto centre = [&](int64_t stored) -> Value {
      return arith::SubFOp::create(
          b, buildStoredConstant(b, real, static_cast<double>(stored)),
          args[2]);
    };
    Interval limits = getLevelLimits(op.getBits(), op.getLevels());
    lowest = centre(limits.min);
    highest = centre(limits.max);
    exact = arith::DivFOp::create(b, args[0], step);
    rounded = buildMax(b, real, math::RoundEvenOp::create(b, exact), lowest);
    rounded = buildMin(b, real, rounded, highest);
  }

  Value step, lowest, highest, exact, rounded;
};
} // namespace

Value FakeQuantOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  GridPoint point(b, *this, args);
  return arith::MulFOp::create(b, point.rounded, point.step);
}

Value FakeQuantSlopeOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  auto number = [&](double value) {
    return buildStoredConstant(b, b.getF32Type(), value);
  };
  if (getEstimator() == Estimator::Ste ||
      (getEstimator() == Estimator::Clip && getOfScale()))
    return number(getOfScale() ? 0 : 1);
  GridPoint point(b, *this, args);
  auto isOrdered = [&](Value low, Value high) -> Value {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, low, high);
  };
  Value margin = number(getEstimator() == Estimator::Tqt ? 0.5 : 0);
  Value isInside =
      isOrdered(arith::SubFOp::create(b, point.lowest, margin), point.exact);
  isInside = arith::AndIOp::create(
      b, isInside,
      isOrdered(point.exact, arith::AddFOp::create(b, point.highest, margin)));
  Value zero = number(0);
  if (!getOfScale())
    return arith::SelectOp::create(b, isInside, number(1), zero);
  Value slope = arith::SubFOp::create(
      b, point.rounded,
      arith::SelectOp::create(b, isInside, point.exact, zero));
  // The logarithm's rounding passes the gradient straight through.
  return getPowerOfTwo()
             ? arith::MulFOp::create(
                   b, slope, arith::DivFOp::create(b, point.step, args[1]))
             : slope;
}

FailureOr<Shape> VariableOp::inferShape() {
  return Shape(getValue().getShapedType().getShape());
}

LogicalResult VariableOp::verify() {
  auto holdsFloats = [](ElementsAttr data) {
    return data.getElementType().isF32() &&
           (isa<DenseIntOrFPElementsAttr>(data) ||
            (isa<DenseResourceElementsAttr>(data) &&
             getRawBytes(data).size() == getByteSize(data.getShapedType())));
  };
  ElementsAttr unit = getUnitAttr();
  if (!holdsFloats(getValue()) || (unit && !holdsFloats(unit)))
    return emitOpError("needs dense or dense_resource floats");
  ArrayRef<int64_t> shape = getType().getShape();
  Shape merged;
  if (unit && !(OpTrait::util::getBroadcastedShape(
                    unit.getShapedType().getShape(), shape, merged) &&
                shape.equals(merged)))
    return emitOpError("needs a unit that broadcasts to it");
  if (getSeen() && (unit || getSeen().getType() != getType()))
    return emitOpError("can track only a tensor of its type, and with no unit");
  if (std::optional<APFloat> decay = getDecay();
      decay && !(getSeen() && decay->convertToFloat() >= 0 &&
                 decay->convertToFloat() <= 1))
    return emitOpError("needs a tensor to track, and a decay from 0 to 1");
  return success();
}

} // namespace qopt::qnn
