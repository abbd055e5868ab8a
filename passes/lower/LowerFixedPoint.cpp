// Lowers rescale and lookup, which use integers alone.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"
#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt::lower {

static Value buildSigned(Builder &b, Value x, Type type) {
  return convertScalarToDtype(b, b.getLoc(), x, type, /*isUnsignedCast=*/false);
}

/// 1 if `x` is negative, else 0.
static Value buildSignBit(Builder &b, Value x) {
  return arith::ShRUIOp::create(
      b, x, buildInteger(b, x, x.getType().getIntOrFloatBitWidth() - 1));
}

Value buildShiftRight(Builder &b, Value x, Value bits, bool tiesAway) {
  Value one = buildInteger(b, x, 1);
  Value mask = b.createOrFold<arith::SubIOp>(
      b.createOrFold<arith::ShLIOp>(one, bits), one);
  Value half = b.createOrFold<arith::ShRUIOp>(mask, one);
  if (tiesAway)
    half = arith::AddIOp::create(b, half, buildSignBit(b, x));
  Value roundsUp = arith::CmpIOp::create(
      b, arith::CmpIPredicate::sgt, arith::AndIOp::create(b, x, mask), half);
  Value floor = arith::ShRSIOp::create(b, x, bits);
  return arith::AddIOp::create(
      b, floor, arith::ExtUIOp::create(b, x.getType(), roundsUp));
}

Value buildClamp(Builder &b, Value x, Value min, Value max) {
  return arith::MinSIOp::create(b, arith::MaxSIOp::create(b, x, min), max);
}

Value buildSaturated(Builder &b, Value x, Type type) {
  qnn::QuantParams params = qnn::QuantParams::of(type);
  Value min = buildInteger(b, x, params.min);
  return buildSigned(b, buildClamp(b, x, min, buildInteger(b, x, params.max)),
                     qnn::getStorageType(type));
}

namespace {
/// The operands of a rescale's loop.
struct RescaleScalars {
  explicit RescaleScalars(ValueRange args)
      : input(args[0]), inputZero(args[1]), resultZero(args[2]),
        multiplier(args[3]), shift(args[4]), preShift(args[5]), limit(args[6]) {
  }

  Value input, inputZero, resultZero, multiplier, shift, preShift, limit;
};
} // namespace

static Value buildWideProduct(Builder &b, Value x, const RescaleScalars &s,
                              bool tiesAway) {
  auto widen = [&](Value value) {
    return buildSigned(b, value, b.getI64Type());
  };
  x = widen(x);
  Value product = arith::MulIOp::create(b, x, widen(s.multiplier));
  Value shift = widen(s.shift), one = buildInteger(b, x, 1);
  Value unit = b.createOrFold<arith::ShLIOp>(one, shift);
  if (tiesAway)
    unit = arith::SubIOp::create(b, unit, buildSignBit(b, x));
  Value half = b.createOrFold<arith::ShRUIOp>(unit, one);
  return arith::ShRSIOp::create(b, arith::AddIOp::create(b, product, half),
                                shift);
}

static Value buildNarrowProduct(Builder &b, Value x, const RescaleScalars &s,
                                bool tiesAway) {
  x = buildShiftRight(b, x, s.preShift, tiesAway);
  Value lowest = b.createOrFold<arith::SubIOp>(buildI32(b, 0), s.limit);
  x = arith::MulIOp::create(b, buildClamp(b, x, lowest, s.limit), s.multiplier);
  return buildShiftRight(b, x, s.shift, tiesAway);
}

/// The shift that all of a wide rescale comes to, if it is no more than that.
static std::optional<int> findPlainShift(qnn::RescaleOp op) {
  qnn::FixedPoint factor = op.getFactor(0);
  if (op.getPreShifts() || !llvm::all_equal(op.getMultipliers()) ||
      !llvm::all_equal(op.getShifts()) ||
      !llvm::isPowerOf2_32(factor.multiplier))
    return std::nullopt;
  int shift = factor.shift - static_cast<int>(llvm::Log2_32(factor.multiplier));
  return shift >= 0 && shift < 32 ? std::optional(shift) : std::nullopt;
}

static Value lowerRescale(Builder &b, qnn::RescaleOp op, ValueRange operands) {
  qnn::QuantParams from = qnn::QuantParams::of(op.getInput());
  qnn::QuantParams to = qnn::QuantParams::of(op.getResult());
  SmallVector<int32_t> limits;
  for (size_t channel : llvm::seq(op.getMultipliers().size()))
    limits.push_back(op.getPreShifts() ? op.getFactor(channel).getInputLimit()
                                       : 0);
  auto parameter = [&](const auto &values) {
    return buildChannelParameter<int32_t>(
        b, values, from.axis ? from.axis : to.axis, op.getType().getRank());
  };
  const int32_t none = 0;
  SmallVector<Value> inputs = {
      operands[0],
      parameter(from.zeroPoints),
      parameter(to.zeroPoints),
      parameter(op.getMultipliers()),
      parameter(op.getShifts()),
      parameter(op.getPreShifts().value_or(ArrayRef(none))),
      parameter(limits)};
  return buildLike(b, op, inputs, [&](Builder &inner, ValueRange args) {
    RescaleScalars s(args);
    Value x = buildWidened(inner, s.input, !from.isSigned, s.inputZero);
    if (std::optional<int> shift = findPlainShift(op))
      x = buildShiftRight(inner, x, buildI32(inner, *shift), op.getTiesAway());
    else if (op.getPreShifts())
      x = buildNarrowProduct(inner, x, s, op.getTiesAway());
    else
      x = buildWideProduct(inner, x, s, op.getTiesAway());
    // The zero point comes last, where it cannot overflow.
    Value zero = buildSigned(inner, s.resultZero, x.getType());
    auto bound = [&](int64_t stored) {
      return inner.createOrFold<arith::SubIOp>(buildInteger(inner, x, stored),
                                               zero);
    };
    Value min = bound(to.min);
    x = buildClamp(inner, x, min, bound(to.max));
    return buildSigned(inner, inner.createOrFold<arith::AddIOp>(x, zero),
                       qnn::getStorageType(op.getType()));
  });
}

static Value lowerLookup(Builder &b, qnn::LookupOp op, ValueRange operands) {
  qnn::QuantParams input = qnn::QuantParams::of(op.getInput());
  return buildLike(b, op, operands[0], [&](Builder &inner, ValueRange args) {
    Value index = buildWidened(inner, args[0], !input.isSigned,
                               buildI32(inner, input.min));
    // A caller's raw input may lie outside its type's range.
    index = buildClamp(inner, index, buildI32(inner, 0),
                       buildI32(inner, input.max - input.min));
    index = arith::IndexCastOp::create(inner, inner.getIndexType(), index);
    return tensor::ExtractOp::create(inner, operands[1], index);
  });
}

void populateFixedPointPatterns(const TypeConverter &converter,
                                RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerRescale, lowerLookup);
}

} // namespace qopt::lower
