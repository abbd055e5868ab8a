#include "passes/cpu/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cfloat>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_APPROXIMATEMATHPASS
#include "passes/cpu/Passes.h.inc"

namespace {
/// The polynomial takes a subnormal number for the least normal one, so such an
/// argument is scaled up first.
void normalizeArgument(math::LogOp log) {
  ImplicitLocOpBuilder b(log.getLoc(), log);
  auto number = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getFloatAttr(log.getType(), value));
  };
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
      return llvm::is_contained({"math.erf", "math.exp", "math.expm1",
                                 "math.log", "math.log1p", "math.tanh"},
                                name);
    });
    getOperation().walk([](math::LogOp log) {
      if (log.getType().isF32())
        normalizeArgument(log);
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
