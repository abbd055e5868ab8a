#include "passes/codegen/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cfloat>
#include <cmath>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_APPROXIMATEMATHPASS
#include "passes/codegen/Passes.h.inc"

namespace {
Value buildConstantLike(ImplicitLocOpBuilder &b, Value x, double value) {
  TypedAttr constant = b.getFloatAttr(getElementTypeOrSelf(x), value);
  if (auto vector = dyn_cast<VectorType>(x.getType()))
    constant = DenseElementsAttr::get(vector, constant);
  return arith::ConstantOp::create(b, constant);
}

/// A compare and a select are one instruction on x86. NaN stays.
Value limit(ImplicitLocOpBuilder &b, Value x, double min, double max) {
  for (auto [isBeyond, bound] : {std::pair(arith::CmpFPredicate::OGT, max),
                                 std::pair(arith::CmpFPredicate::OLT, min)}) {
    Value constant = buildConstantLike(b, x, bound);
    x = arith::SelectOp::create(
        b, arith::CmpFOp::create(b, isBeyond, x, constant), constant, x);
  }
  return x;
}

/// A polynomial, from its highest coefficient down.
Value evaluate(ImplicitLocOpBuilder &b, ArrayRef<float> coefficients, Value x) {
  Value sum = buildConstantLike(b, x, coefficients.front());
  for (float next : coefficients.drop_front())
    sum = math::FmaOp::create(b, sum, x, buildConstantLike(b, x, next));
  return sum;
}

/// GELU divides by a constant, and would wait for the divider. A product adds
/// at most 1.2e-7 to the error of `erf`.
Value avoidDivision(ImplicitLocOpBuilder &b, Value x) {
  auto quotient = x.getDefiningOp<arith::DivFOp>();
  APFloat divisor(0.0F);
  if (!quotient ||
      !matchPattern(quotient.getRhs(), m_ConstantFloat(&divisor)) ||
      !std::isnormal(1 / divisor.convertToFloat()))
    return x;
  return arith::MulFOp::create(
      b, quotient.getLhs(),
      buildConstantLike(b, x, 1 / divisor.convertToFloat()));
}

/// One rational function, where upstream selects among three. It is a minimax
/// fit of `erf(x) / x` in `x^2`, within 4e-7 of the value once rounded.
void approximateErf(math::ErfOp erf) {
  constexpr float kNumerator[] = {2.050084e-06F, 0.00028488378F, 0.003765653F,
                                  0.052748833F,  0.19040728F,    1.1283791F};
  constexpr float kDenominator[] = {3.8091737e-05F, 0.0011625447F, 0.014969288F,
                                    0.11410945F,    0.5020768F,    1.0F};
  ImplicitLocOpBuilder b(erf.getLoc(), erf);
  Value x = limit(b, avoidDivision(b, erf.getOperand()), -4, 4);
  Value square = arith::MulFOp::create(b, x, x);
  Value odd = arith::MulFOp::create(b, x, evaluate(b, kNumerator, square));
  erf.replaceAllUsesWith(
      limit(b, arith::DivFOp::create(b, odd, evaluate(b, kDenominator, square)),
            -1, 1));
  erf.erase();
}

/// `2^n * 2^f`, in two thirds of upstream's ops and within 3e-7 of the value. A
/// result under 1.7e-38 becomes 0.
void approximateExp(math::ExpOp exp) {
  // A minimax fit of 2^(f + 1) from -0.5 to 0.5. It is doubled, as 2^128 is no
  // float.
  constexpr float kPolynomial[] = {0.0026529454F, 0.019343026F, 0.11101467F,
                                   0.48044484F,   1.386294F,    2.0F};
  // Adding this leaves the biased exponent of 2^(n - 1) in the low bits.
  constexpr double kRounder = 0x1.8p23 + 126;
  constexpr int64_t kMantissaBits = 23;
  ImplicitLocOpBuilder b(exp.getLoc(), exp);
  Value x = limit(b, exp.getOperand(), -87.5, 89);
  auto number = [&](double value) { return buildConstantLike(b, x, value); };
  Value factor = number(llvm::numbers::log2ef), rounder = number(kRounder);
  Value shifted = math::FmaOp::create(b, x, factor, rounder);
  Value fraction = math::FmaOp::create(
      b, x, factor, arith::SubFOp::create(b, rounder, shifted));
  fraction = math::FmaOp::create(
      b, x, number(llvm::numbers::log2e - llvm::numbers::log2ef), fraction);
  Type bits = b.getI32Type();
  TypedAttr shift = b.getIntegerAttr(bits, kMantissaBits);
  if (auto vector = dyn_cast<VectorType>(x.getType())) {
    bits = vector.clone(bits);
    shift = DenseElementsAttr::get(cast<VectorType>(bits), shift);
  }
  Value exponent = arith::BitcastOp::create(b, bits, shifted);
  Value power = arith::BitcastOp::create(
      b, x.getType(),
      arith::ShLIOp::create(b, exponent, arith::ConstantOp::create(b, shift)));
  exp.replaceAllUsesWith(
      arith::MulFOp::create(b, evaluate(b, kPolynomial, fraction), power)
          .getResult());
  exp.erase();
}

/// The polynomial takes a subnormal number for the least normal one, so such an
/// argument is scaled up first.
void normalizeArgument(math::LogOp log) {
  ImplicitLocOpBuilder b(log.getLoc(), log);
  auto number = [&](double value) { return buildConstantLike(b, log, value); };
  Value x = log.getOperand();
  Value isSubnormal =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, number(FLT_MIN));
  auto choose = [&](double ifSubnormal, double otherwise) {
    Value first = number(ifSubnormal);
    return arith::SelectOp::create(b, isSubnormal, first, number(otherwise));
  };
  log.setOperand(arith::MulFOp::create(b, x, choose(0x1p24, 1)));
  Value excess = choose(24 * llvm::numbers::ln2, 0);
  b.setInsertionPointAfter(log);
  auto result = arith::SubFOp::create(b, log, excess);
  log.getResult().replaceAllUsesExcept(result, result);
}

template <typename Op>
void rewriteFloats(Operation *root, void (*rewrite)(Op)) {
  root->walk([&](Op op) {
    if (getElementTypeOrSelf(op.getType()).isF32())
      rewrite(op);
  });
}

struct ApproximateMathPass final
    : impl::ApproximateMathPassBase<ApproximateMathPass> {
  void runOnOperation() override {
    if (failed(approximateMath(getOperation())))
      signalPassFailure();
  }
};
} // namespace

LogicalResult approximateMath(Operation *root) {
  rewriteFloats(root, normalizeArgument);
  rewriteFloats(root, approximateErf);
  rewriteFloats(root, approximateExp);
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa_and_present<math::MathDialect>(op->getDialect()))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  RewritePatternSet patterns(root->getContext());
  // Upstream's sine and cosine are poor for large arguments.
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({"math.atan", "math.erf", "math.exp",
                               "math.expm1", "math.log", "math.log1p",
                               "math.tanh"},
                              name);
  });
  return applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

} // namespace qopt
