// Lowers rescale and lookup, which use integers alone.

#include "dialects/qnn/RangeAnalysis.h"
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

static constexpr StringLiteral kReachAttr = "reach";

void annotateRescales(ModuleOp module, AnalysisManager analyses) {
  module.walk([&](qnn::RescaleOp op) {
    qnn::QuantParams from = qnn::QuantParams::of(op.getInput());
    qnn::StoredRange range =
        analyses.getAnalysis<qnn::RangeAnalysis>().lookup(op.getInput());
    auto reaches =
        llvm::map_to_vector(llvm::seq(from.getNumChannels()),
                            [&](size_t c) { return range.getReach(from, c); });
    op->setDiscardableAttr(kReachAttr,
                           DenseI64ArrayAttr::get(op.getContext(), reaches));
  });
}

namespace {
/// One way to multiply by a rescale's factors. All give the same results.
struct Multiplication {
  /// Lists of one entry, or one per channel.
  SmallVector<SmallVector<int32_t>> parameters;
  /// Takes the input minus its zero point, and an entry of each list.
  std::function<Value(Builder &, Value, ValueRange)> build;
  /// Whether the result's zero point is part of the product.
  bool addsZeroPoint = false;
};
} // namespace

static SmallVector<int32_t>
listPerChannel(qnn::RescaleOp op, function_ref<int32_t(qnn::FixedPoint)> get) {
  size_t channels =
      std::max({op.getMultipliers().size(), op.getShifts().size(),
                op.getPreShifts().value_or(ArrayRef<int32_t>()).size()});
  return llvm::map_to_vector(llvm::seq(channels),
                             [&](size_t c) { return get(op.getFactor(c)); });
}

/// Whether each channel's input can be shifted left so far, within 32 bits.
static bool hasSpareBits(qnn::RescaleOp op,
                         function_ref<int32_t(qnn::FixedPoint)> needed) {
  ArrayRef<int64_t> reaches = op->getAttrOfType<DenseI64ArrayAttr>(kReachAttr);
  SmallVector<int32_t> bits = listPerChannel(op, needed);
  return llvm::all_of(
      llvm::seq(std::max(reaches.size(), bits.size())), [&](size_t c) {
        int32_t shift = bits[c % bits.size()];
        return shift == 0 || (shift < 31 && reaches[c % reaches.size()] <=
                                                INT32_MAX >> shift);
      });
}

/// What to add to a value within 2^30 before a shift to the right: half of the
/// last bit, and the result's zero point if that has room. Sets
/// `addsZeroPoint`.
static SmallVector<int32_t>
listAddends(qnn::RescaleOp op, function_ref<int32_t(qnn::FixedPoint)> shift,
            bool &addsZeroPoint) {
  qnn::QuantParams to = qnn::QuantParams::of(op.getResult());
  int32_t longest = *llvm::max_element(listPerChannel(op, shift));
  addsZeroPoint = llvm::all_equal(to.zeroPoints) &&
                  std::abs(to.zeroPoints.front()) + 1 <= (1 << 29) >> longest;
  auto zeroPoint =
      static_cast<int32_t>(addsZeroPoint ? to.zeroPoints.front() : 0);
  return listPerChannel(op, [&](qnn::FixedPoint f) {
    return (2 * zeroPoint + 1) * (1 << (shift(f) - 1));
  });
}

static Multiplication multiplyNarrow(qnn::RescaleOp op) {
  using qnn::FixedPoint;
  return {{listPerChannel(op, std::mem_fn(&FixedPoint::preShift)),
           listPerChannel(op, std::mem_fn(&FixedPoint::getInputLimit)),
           listPerChannel(op, std::mem_fn(&FixedPoint::multiplier)),
           listPerChannel(op, std::mem_fn(&FixedPoint::shift))},
          [away = op.getTiesAway()](Builder &b, Value x, ValueRange p) {
            x = buildShiftRight(b, x, p[0], away);
            Value lowest = b.createOrFold<arith::SubIOp>(buildI32(b, 0), p[1]);
            x = arith::MulIOp::create(b, buildClamp(b, x, lowest, p[1]), p[2]);
            return buildShiftRight(b, x, p[3], away);
          }};
}

static Multiplication multiplyWide(qnn::RescaleOp op) {
  return {
      {llvm::to_vector(op.getMultipliers()), llvm::to_vector(op.getShifts())},
      [away = op.getTiesAway()](Builder &b, Value x, ValueRange p) -> Value {
        auto widen = [&](Value value) {
          return buildSigned(b, value, b.getI64Type());
        };
        x = widen(x);
        Value product = arith::MulIOp::create(b, x, widen(p[0]));
        Value shift = widen(p[1]), one = buildInteger(b, x, 1);
        Value unit = b.createOrFold<arith::ShLIOp>(one, shift);
        if (away)
          unit = arith::SubIOp::create(b, unit, buildSignBit(b, x));
        Value half = b.createOrFold<arith::ShRUIOp>(unit, one);
        return arith::ShRSIOp::create(
            b, arith::AddIOp::create(b, product, half), shift);
      }};
}

/// If all factors are one power of two, of at most 1.
static std::optional<Multiplication> multiplyByShift(qnn::RescaleOp op) {
  qnn::FixedPoint factor = op.getFactor(0);
  if (!llvm::all_equal(op.getMultipliers()) ||
      !llvm::all_equal(op.getShifts()) ||
      !llvm::isPowerOf2_32(factor.multiplier))
    return std::nullopt;
  int shift = factor.shift - static_cast<int>(llvm::Log2_32(factor.multiplier));
  if (shift < 0 || shift > 31)
    return std::nullopt;
  if (shift > 0 && !op.getTiesAway() &&
      hasSpareBits(op, [](qnn::FixedPoint) { return 1; })) {
    Multiplication rounded{{{shift}},
                           [](Builder &b, Value x, ValueRange p) -> Value {
                             return arith::ShRSIOp::create(
                                 b, arith::AddIOp::create(b, x, p[1]), p[0]);
                           }};
    rounded.parameters.push_back(
        {listAddends(
             op, [&](qnn::FixedPoint) { return shift; }, rounded.addsZeroPoint)
             .front()});
    return rounded;
  }
  return Multiplication{
      {{shift}}, [away = op.getTiesAway()](Builder &b, Value x, ValueRange p) {
        return buildShiftRight(b, x, p[0], away);
      }};
}

/// With ties up and a shift over 32, the low half of the product cannot change
/// the result, and vectors hold twice as many high halves. An input with bits
/// to spare is raised until all shifts are that long.
static std::optional<Multiplication> multiplyHigh(qnn::RescaleOp op) {
  auto raise = [](qnn::FixedPoint f) { return std::max(0, 33 - f.shift); };
  if (op.getTiesAway() || !hasSpareBits(op, raise))
    return std::nullopt;
  // A high half has 31 bits, so any longer shift gives 0 as well.
  auto shift = [](qnn::FixedPoint f) {
    return std::clamp(f.shift - 32, 1, 31);
  };
  bool addsZeroPoint = false;
  SmallVector<int32_t> addends = listAddends(op, shift, addsZeroPoint);
  return Multiplication{
      {listPerChannel(op, raise), llvm::to_vector(op.getMultipliers()), addends,
       listPerChannel(op, shift)},
      [](Builder &b, Value x, ValueRange p) -> Value {
        x = b.createOrFold<arith::ShLIOp>(x, p[0]);
        Value high = arith::MulSIExtendedOp::create(b, x, p[1]).getHigh();
        return arith::ShRSIOp::create(b, arith::AddIOp::create(b, high, p[2]),
                                      p[3]);
      },
      addsZeroPoint};
}

/// A small input times each half of the multiplier fits 32 bits.
static std::optional<Multiplication> multiplyByHalves(qnn::RescaleOp op) {
  constexpr int kHalf = 16;
  using qnn::FixedPoint;
  if (op.getTiesAway() || *llvm::min_element(op.getShifts()) <= kHalf ||
      !hasSpareBits(op, [](FixedPoint) { return kHalf + 1; }))
    return std::nullopt;
  auto shift = [](FixedPoint f) { return std::min(f.shift - kHalf, 31); };
  bool addsZeroPoint = false;
  SmallVector<int32_t> addends = listAddends(op, shift, addsZeroPoint);
  return Multiplication{
      {listPerChannel(op, [](FixedPoint f) { return f.multiplier >> kHalf; }),
       listPerChannel(op,
                      [](FixedPoint f) { return f.multiplier & UINT16_MAX; }),
       addends, listPerChannel(op, shift)},
      [](Builder &b, Value x, ValueRange p) -> Value {
        Value carry = arith::MulIOp::create(b, x, p[1]);
        carry = arith::ShRSIOp::create(b, carry, buildI32(b, kHalf));
        x = arith::AddIOp::create(b, arith::MulIOp::create(b, x, p[0]), carry);
        return arith::ShRSIOp::create(b, arith::AddIOp::create(b, x, p[2]),
                                      p[3]);
      },
      addsZeroPoint};
}

static Multiplication chooseMultiplication(qnn::RescaleOp op) {
  if (op.getPreShifts())
    return multiplyNarrow(op);
  for (auto attempt : {multiplyByShift, multiplyByHalves, multiplyHigh})
    if (std::optional<Multiplication> faster = attempt(op))
      return *faster;
  return multiplyWide(op);
}

static Value lowerRescale(Builder &b, qnn::RescaleOp op, ValueRange operands) {
  qnn::QuantParams from = qnn::QuantParams::of(op.getInput());
  qnn::QuantParams to = qnn::QuantParams::of(op.getResult());
  Multiplication multiplication = chooseMultiplication(op);
  SmallVector<Value> inputs = {operands[0]};
  auto addParameter = [&](const auto &values) {
    inputs.push_back(buildChannelParameter<int32_t>(
        b, values, from.axis ? from.axis : to.axis, op.getType().getRank()));
  };
  addParameter(from.zeroPoints);
  addParameter(to.zeroPoints);
  llvm::for_each(multiplication.parameters, addParameter);
  return buildLike(b, op, inputs, [&](Builder &inner, ValueRange args) {
    Value x = buildWidened(inner, args[0], !from.isSigned, args[1]);
    x = multiplication.build(inner, x, args.drop_front(3));
    // Otherwise the zero point comes last, where it cannot overflow.
    Value zero = multiplication.addsZeroPoint
                     ? buildInteger(inner, x, 0)
                     : buildSigned(inner, args[2], x.getType());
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
