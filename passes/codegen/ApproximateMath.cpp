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
  auto limit = [&](Value x, double largest) {
    for (auto [isBeyond, bound] :
         {std::pair(arith::CmpFPredicate::OGT, largest),
          std::pair(arith::CmpFPredicate::OLT, -largest)}) {
      Value constant = buildConstantLike(b, x, bound);
      x = arith::SelectOp::create(
          b, arith::CmpFOp::create(b, isBeyond, x, constant), constant, x);
    }
    return x;
  };
  Value x = limit(avoidDivision(b, erf.getOperand()), 4);
  Value square = arith::MulFOp::create(b, x, x);
  auto evaluate = [&](ArrayRef<float> coefficients) {
    Value sum = buildConstantLike(b, x, coefficients.front());
    for (float next : coefficients.drop_front())
      sum = math::FmaOp::create(b, sum, square, buildConstantLike(b, x, next));
    return sum;
  };
  Value odd = arith::MulFOp::create(b, x, evaluate(kNumerator));
  erf.replaceAllUsesWith(
      limit(arith::DivFOp::create(b, odd, evaluate(kDenominator)), 1));
  erf.erase();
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

struct ApproximateMathPass final
    : impl::ApproximateMathPassBase<ApproximateMathPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    // Upstream's sine and cosine are poor for large arguments.
    populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
      return llvm::is_contained({"math.atan", "math.erf", "math.exp",
                                 "math.expm1", "math.log", "math.log1p",
                                 "math.tanh"},
                                name);
    });
    getOperation().walk([](math::LogOp log) {
      if (getElementTypeOrSelf(log.getType()).isF32())
        normalizeArgument(log);
    });
    getOperation().walk([](math::ErfOp erf) {
      if (getElementTypeOrSelf(erf.getType()).isF32())
        approximateErf(erf);
    });
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa_and_present<math::MathDialect>(op->getDialect()))
        ops.push_back(op);
    });
    if (failed(applyOpPatternsGreedily(
            ops, std::move(patterns),
            GreedyRewriteConfig().setStrictness(
                GreedyRewriteStrictness::ExistingAndNewOps))))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
