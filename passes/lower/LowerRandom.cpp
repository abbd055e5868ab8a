// Lowers `qnn.random` to a hash of each element's position.

#include "passes/lower/Lowering.h"
#include "passes/lower/OwnLoops.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace qopt::lower {

/// SplitMix64's output function, for the state after `steps` steps.
static Number scramble(Number seed, Number steps) {
  auto constant = [&](uint64_t bits) {
    return Number{seed.b,
                  seed.b->create<arith::ConstantOp>(
                      seed.b->getI64IntegerAttr(static_cast<int64_t>(bits)))};
  };
  auto spread = [](Number x, int shift) {
    return x.combine<arith::XOrIOp>(x.combine<arith::ShRUIOp>(shift));
  };
  Number x = spread(seed + steps * constant(0x9E3779B97F4A7C15), 30);
  x = spread(x * constant(0xBF58476D1CE4E5B9), 27);
  return spread(x * constant(0x94D049BB133111EB), 31);
}

static Value lowerRandom(Builder &b, qnn::RandomOp op, ValueRange) {
  Sizes strides = getSizes(op).getStrides();
  auto seed = static_cast<double>(op.getSeed().bitcastToAPInt().getZExtValue());
  return buildLike(b, op, {}, [&](Builder &inner, ValueRange) {
    Number place = buildNumber(inner, 1);
    for (auto [index, stride] :
         llvm::zip(buildPosition(inner, op.getType().getRank()), strides))
      place = place + Number{&inner, index} * buildNumber(inner, stride);
    place.value =
        arith::IndexCastOp::create(inner, inner.getI64Type(), place.value);
    Number key = place.lift(seed);
    Number bits = scramble(scramble(key, key), place);
    auto readFraction = [&](int first) {
      Number part = bits.combine<arith::ShRUIOp>(first) & bits.lift(0xFFFFFF);
      return Number{&inner, arith::SIToFPOp::create(inner, inner.getF32Type(),
                                                    part.value)} *
             0x1p-24;
    };
    Number uniform = readFraction(40);
    if (!op.getNormal())
      return uniform.value;
    // The Box-Muller transform.
    Number radius =
        ((uniform + 0x1p-24).apply<math::LogOp>() * -2).apply<math::SqrtOp>();
    Number angle = readFraction(16) * (2 * llvm::numbers::pi);
    return (radius * angle.apply<math::CosOp>()).value;
  });
}

void populateRandomPatterns(const TypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerRandom);
}

} // namespace qopt::lower
