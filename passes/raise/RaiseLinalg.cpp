#include "dialects/qnn/Source.h"
#include "passes/raise/Passes.h"
#include "passes/raise/Raising.h"

#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_RAISELINALGPASS
#include "passes/raise/Passes.h.inc"

namespace {
struct RaiseStructuredOp final : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    // Its readers take it as a constant, if they are raised.
    if (isa<linalg::FillOp>(*op))
      return failure();
    SmallVector<Type> types;
    for (OpOperand &operand : op->getOpOperands())
      if (!op.isScalar(&operand))
        types.push_back(operand.get().getType());
    if (StringRef obstacle = raising::findTypeObstacle(types);
        !obstacle.empty())
      return rewriter.notifyMatchFailure(op, obstacle);
    return raising::isLayer(op) ? raising::raiseLayer(op, rewriter)
                                : raising::raiseElementwise(op, rewriter);
  }
};

/// Keeps the reason for each op that is declined.
struct Obstacles final : RewriterBase::Listener {
  void notifyMatchFailure(Location loc,
                          function_ref<void(Diagnostic &)> explain) override {
    Diagnostic reason(loc, DiagnosticSeverity::Remark);
    explain(reason);
    reasons[current] = reason.str();
  }
  void notifyOperationErased(Operation *op) override { reasons.erase(op); }

  Operation *current = nullptr;
  DenseMap<Operation *, std::string> reasons;
};

bool isQnnOp(Operation *op) {
  return isa_and_present<qnn::QnnDialect>(op->getDialect());
}

/// qnn's passes know constants by their op.
void raiseConstants(ModuleOp module) {
  module.walk([&](Operation *op) {
    if (!isa<arith::ConstantOp, linalg::FillOp>(op) ||
        llvm::none_of(op->getUsers(), isQnnOp))
      return;
    Value result = op->getResult(0);
    ElementsAttr elements = qnn::getConstant(result);
    if (TypedAttr splat = raising::getSplat(result))
      elements = DenseElementsAttr::get(qnn::getTensorType(result), splat);
    if (!isa_and_present<DenseElementsAttr, DenseResourceElementsAttr>(
            elements))
      return;
    OpBuilder b(op);
    result.replaceUsesWithIf(
        qnn::createConstant(b, op->getLoc(), elements),
        [](OpOperand &use) { return isQnnOp(use.getOwner()); });
  });
}

struct RaiseLinalgPass final : impl::RaiseLinalgPassBase<RaiseLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    qnn::unsealSources(module);
    // Frontends leave sizes and scalars as ops on constants.
    if (failed(applyPatternsGreedily(module, FrozenRewritePatternSet())))
      return signalPassFailure();

    // Producers come first, so each op sees its operands already raised.
    RewritePatternSet patterns(&getContext());
    patterns.add<RaiseStructuredOp>(&getContext());
    raising::populateTensorOpPatterns(patterns);
    FrozenRewritePatternSet frozen(std::move(patterns));
    PatternApplicator applicator(frozen);
    applicator.applyDefaultCostModel();
    // The walk driver would not tell the listener which op was declined.
    Obstacles obstacles;
    PatternRewriter rewriter(&getContext());
    rewriter.setListener(&obstacles);
    module.walk([&](Operation *op) {
      obstacles.current = op;
      (void)applicator.matchAndRewrite(op, rewriter);
    });
    raiseConstants(module);
    (void)runRegionDCE(rewriter, module->getRegions());
    qnn::sealSources(module);

    module.walk([&](Operation *op) {
      if (auto found = obstacles.reasons.find(op);
          found != obstacles.reasons.end())
        report(op, found->second);
    });
  }

  void report(Operation *op, StringRef reason) {
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    bool isLayer =
        structured && (linalg::isaContractionOpInterface(structured) ||
                       linalg::isaConvolutionOpInterface(structured));
    (strict    ? emitError(op->getLoc())
     : isLayer ? emitWarning(op->getLoc())
               : emitRemark(op->getLoc()))
        << "cannot raise '" << op->getName() << "', as " << reason;
    if (strict)
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
