#include "passes/gpu/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include <cmath>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EXPANDLIBRARYMATHPASS
#include "passes/gpu/Passes.h.inc"

namespace {
/// Builds arithmetic on doubles.
class Doubles : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Is = arith::CmpFPredicate;

  Value number(double value) {
    return create<arith::ConstantOp>(getF64FloatAttr(value));
  }
  Value widen(Value x) { return create<arith::ExtFOp>(getF64Type(), x); }
  Value narrow(Value x) { return create<arith::TruncFOp>(getF32Type(), x); }
  Value add(Value x, Value y) { return create<arith::AddFOp>(x, y); }
  Value add(Value x, double y) { return add(x, number(y)); }
  Value multiply(Value x, Value y) { return create<arith::MulFOp>(x, y); }
  Value multiply(Value x, double y) { return multiply(x, number(y)); }
  Value compare(Is predicate, Value x, double y) {
    return create<arith::CmpFOp>(predicate, x, number(y));
  }
  Value choose(Value condition, Value yes, Value no) {
    return create<arith::SelectOp>(condition, yes, no);
  }
  /// From the nearest integer, so within a half.
  Value getFraction(Value x) {
    return create<arith::SubFOp>(x, create<math::RoundEvenOp>(x));
  }
  /// The sum of `coefficient(i) * x^i` over `terms` terms.
  Value sumSeries(Value x, int terms, function_ref<double(int)> coefficient) {
    Value sum = number(coefficient(terms - 1));
    for (int i = terms - 2; i >= 0; --i)
      sum = create<math::FmaOp>(sum, x, number(coefficient(i)));
    return sum;
  }

  /// sin(x + 2 pi * `turns`), for an `x` that came from a float.
  Value buildSine(Value x, double turns) {
    // 1 / (2 pi) in pieces of 28 bits. Each one's product with a float is
    // exact, so whole turns drop out without error, however many there are.
    constexpr int32_t kPieces[] = {0x28BE60D, 0xB939105, 0x4A7F09D, 0x5F47D4D,
                                   0x377036D, 0x8A5664F, 0x10E4107};
    Value sum = number(turns);
    for (auto [i, piece] : llvm::enumerate(kPieces)) {
      double factor = std::ldexp(piece, -28 * static_cast<int>(i + 1));
      sum = add(sum, getFraction(multiply(x, factor)));
    }
    Value angle = multiply(getFraction(sum), 2 * llvm::numbers::pi);
    return multiply(angle, sumSeries(multiply(angle, angle), 14, [](int i) {
                      return (i % 2 == 0 ? 1 : -1) / std::tgamma(2 * i + 2);
                    }));
  }

  /// For an `x` that is neither negative nor subnormal.
  Value buildLog2(Value x) {
    // With this offset, the mantissa lies around 1.
    Value bits = create<arith::BitcastOp>(getI64Type(), x);
    Value offset = create<arith::BitcastOp>(getI64Type(),
                                            number(llvm::numbers::inv_sqrt2));
    Value exponent = create<arith::ShRSIOp>(create<arith::SubIOp>(bits, offset),
                                            getMantissaWidth());
    Value mantissa = create<arith::BitcastOp>(
        getF64Type(), create<arith::SubIOp>(bits, toExponentBits(exponent)));
    Value below = add(mantissa, -1);
    Value z = create<arith::DivFOp>(below, add(mantissa, 1));
    Value log = multiply(z, sumSeries(multiply(z, z), 10, [](int i) {
                           return 2 * llvm::numbers::log2e / (2 * i + 1);
                         }));
    log = add(log, create<arith::SIToFPOp>(getF64Type(), exponent));
    log = choose(compare(Is::OLT, x, INFINITY), log, x);
    return choose(compare(Is::OEQ, x, 0), number(-INFINITY), log);
  }

  /// Right as far as floats reach.
  Value buildExp2(Value x) {
    Value bounded = create<arith::MaxNumFOp>(x, number(-200));
    bounded = create<arith::MinNumFOp>(bounded, number(200));
    Value power = sumSeries(getFraction(bounded), 13, [](int i) {
      return std::pow(llvm::numbers::ln2, i) / std::tgamma(i + 1);
    });
    Value exponent = toExponentBits(create<arith::FPToSIOp>(
        getI64Type(), create<math::RoundEvenOp>(bounded)));
    Value bits = create<arith::BitcastOp>(getI64Type(), power);
    power = create<arith::BitcastOp>(getF64Type(),
                                     create<arith::AddIOp>(bits, exponent));
    return choose(compare(Is::UNO, x, 0), x, power);
  }

  /// With the special cases of C's pow.
  Value buildPower(Value x, Value y) {
    Value size = create<math::AbsFOp>(x);
    Value power = buildExp2(multiply(y, buildLog2(size)));
    Value one = number(1);
    Value isUnit = compare(Is::OEQ, size, 1);
    power = choose(create<arith::AndIOp>(isUnit, compare(Is::ORD, y, 0)), one,
                   power);
    Value half = create<math::AbsFOp>(getFraction(multiply(y, 0.5)));
    power = choose(compare(Is::OEQ, half, 0.5),
                   create<math::CopySignOp>(power, x), power);
    Value isNegative = compare(Is::OLT, x, 0);
    isNegative =
        create<arith::AndIOp>(isNegative, compare(Is::OGT, x, -INFINITY));
    Value isRoot = compare(Is::ONE, getFraction(y), 0);
    power =
        choose(create<arith::AndIOp>(isNegative, isRoot), number(NAN), power);
    power = choose(compare(Is::OEQ, x, 1), one, power);
    return choose(compare(Is::OEQ, y, 0), one, power);
  }

  /// qnn raises integers as doubles and then truncates, so a whole result must
  /// be exact.
  Value buildPowerOfInteger(Value x, Value y) {
    Value power = buildPower(x, y), whole = create<math::RoundEvenOp>(power);
    Value error =
        create<math::AbsFOp>(create<arith::DivFOp>(getFraction(power), power));
    power = choose(compare(Is::OLT, error, 1e-13), whole, power);

    // A larger exponent overflows, and this leaves it a remainder.
    Value product = number(1), rest = y;
    for (int bit = 0; bit < 6; ++bit) {
      Value half = multiply(rest, 0.5);
      Value isOdd = compare(Is::ONE, getFraction(half), 0);
      product = choose(isOdd, multiply(product, x), product);
      rest = create<math::FloorOp>(half);
      x = multiply(x, x);
    }
    Value isSmall = compare(Is::OEQ, rest, 0);
    Value isWhole = compare(Is::OEQ, getFraction(y), 0);
    return choose(create<arith::AndIOp>(isSmall, isWhole), product, power);
  }

private:
  Value getMantissaWidth() {
    return create<arith::ConstantOp>(getI64IntegerAttr(52));
  }
  Value toExponentBits(Value exponent) {
    return create<arith::ShLIOp>(exponent, getMantissaWidth());
  }
};

Value expandInDoubles(Doubles &b, math::SinOp op) {
  return b.narrow(b.buildSine(b.widen(op.getOperand()), 0));
}

Value expandInDoubles(Doubles &b, math::CosOp op) {
  return b.narrow(b.buildSine(b.widen(op.getOperand()), 0.25));
}

Value expandInDoubles(Doubles &b, math::PowFOp op) {
  if (op.getType().isF64())
    return b.buildPowerOfInteger(op.getLhs(), op.getRhs());
  // Exporters write squares and cubes this way.
  FloatAttr exponent;
  if (matchPattern(op.getRhs(), m_Constant(&exponent)) &&
      llvm::is_contained({2.0, 3.0}, exponent.getValueAsDouble())) {
    Value square = b.multiply(op.getLhs(), op.getLhs());
    return exponent.getValueAsDouble() == 2 ? square
                                            : b.multiply(square, op.getLhs());
  }
  Value base = b.widen(op.getLhs());
  return b.narrow(b.buildPower(base, b.widen(op.getRhs())));
}

template <typename Op>
LogicalResult expandCall(Op op, PatternRewriter &rewriter) {
  if (!op.getType().isF32() &&
      !(isa<math::PowFOp>(*op) && op.getType().isF64()))
    return rewriter.notifyMatchFailure(op, "qnn has no use for its type");
  Doubles b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, expandInDoubles(b, op));
  return success();
}

struct ExpandLibraryMathPass final
    : impl::ExpandLibraryMathPassBase<ExpandLibraryMathPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(expandCall<math::CosOp>);
    patterns.add(expandCall<math::PowFOp>);
    patterns.add(expandCall<math::SinOp>);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
} // namespace qopt
