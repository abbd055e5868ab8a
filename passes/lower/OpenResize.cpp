#include "passes/lower/OpenResize.h"

#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace qopt::lower {

std::optional<OpenAxis> OpenAxis::find(qnn::ResizeOp op, size_t i) {
  std::optional<Sizes> fractions = findAmounts(op);
  if (!fractions || (*fractions)[2 * i] == 0)
    return std::nullopt;
  const Size &above = (*fractions)[2 * i], &below = (*fractions)[2 * i + 1];
  OpenAxis axis;
  axis.index = op.getAxes()[i];
  axis.from = getSizes(op.getInput())[axis.index];
  axis.to = getSizes(op)[axis.index];
  if (op.getCoordinates() == qnn::Coordinates::AlignCorners) {
    axis.step = axis.from - 1;
    axis.divisor = axis.to - 1;
    return axis;
  }
  axis.step = 2 * below;
  axis.divisor = 2 * above;
  if (op.getCoordinates() != qnn::Coordinates::Asymmetric)
    axis.start = below - above;
  axis.startsLoneOutputAtZero =
      op.getCoordinates() == qnn::Coordinates::PytorchHalfPixel;
  return axis;
}

std::pair<Value, Value> OpenAxis::locate(Builder &b) const {
  Value zero = buildIndex(b, 0), one = buildIndex(b, 1);
  Value x = buildPosition(b, 1).front();
  x = arith::MulIOp::create(b, x, buildIndex(b, step));
  x = arith::AddIOp::create(b, x, buildIndex(b, start));
  if (startsLoneOutputAtZero) {
    Value isLone = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                         buildIndex(b, to), one);
    x = arith::SelectOp::create(b, isLone, zero, x);
  }
  return {arith::MaxSIOp::create(b, x, zero),
          arith::MaxSIOp::create(b, buildIndex(b, divisor), one)};
}

Value OpenAxis::clamp(Builder &b, Value position) const {
  position = arith::MinUIOp::create(b, position, buildIndex(b, from - 1));
  return arith::IndexCastOp::create(b, b.getI64Type(), position);
}

Value OpenAxis::buildNearest(Builder &b, qnn::NearestMode mode) const {
  using qnn::NearestMode;
  return buildElementwise(
      b, {to}, b.getI64Type(), {}, [&](Builder &inner, ValueRange) {
        auto [x, unit] = locate(inner);
        if (mode != NearestMode::Floor && mode != NearestMode::Ceil)
          x = arith::AddIOp::create(inner, x, x);
        if (mode != NearestMode::Floor)
          x = arith::AddIOp::create(inner, x, unit);
        if (mode == NearestMode::Ceil || mode == NearestMode::RoundPreferFloor)
          x = arith::SubIOp::create(inner, x, buildIndex(inner, 1));
        if (mode != NearestMode::Floor && mode != NearestMode::Ceil)
          unit = arith::AddIOp::create(inner, unit, unit);
        return clamp(inner, arith::DivUIOp::create(inner, x, unit));
      });
}

Value OpenAxis::buildTaps(Builder &b) const {
  return buildElementwise(
      b, {to, 2}, b.getI64Type(), {}, [&](Builder &inner, ValueRange) {
        auto [x, unit] = locate(inner);
        Value first = arith::DivUIOp::create(inner, x, unit);
        return clamp(inner, arith::AddIOp::create(inner, first,
                                                  buildPosition(inner, 2)[1]));
      });
}

Value OpenAxis::buildWeights(Builder &b, std::optional<int> bits) const {
  Type element = bits ? Type(b.getI32Type()) : b.getF32Type();
  return buildElementwise(
      b, {to, 2}, element, {}, [&](Builder &inner, ValueRange) -> Value {
        auto toFloat = [&](Value index) -> Value {
          index = arith::IndexCastOp::create(inner, inner.getI64Type(), index);
          return arith::SIToFPOp::create(inner, inner.getF32Type(), index);
        };
        auto [x, unit] = locate(inner);
        Value rest = toFloat(arith::RemUIOp::create(inner, x, unit));
        Value second = arith::DivFOp::create(inner, rest, toFloat(unit));
        Value whole = toFloat(buildIndex(inner, 1 << bits.value_or(0)));
        if (bits)
          second = math::RoundEvenOp::create(
              inner, arith::MulFOp::create(inner, second, whole));
        Value first = arith::SubFOp::create(inner, whole, second);
        Value tap = buildPosition(inner, 2)[1];
        Value isFirst = arith::CmpIOp::create(inner, arith::CmpIPredicate::eq,
                                              tap, buildIndex(inner, 0));
        Value weight = arith::SelectOp::create(inner, isFirst, first, second);
        return bits ? arith::FPToSIOp::create(inner, element, weight) : weight;
      });
}

} // namespace qopt::lower
