#include "dialects/qnn/Builders.h"
#include "passes/prepare/ConstantValues.h"
#include "passes/prepare/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_SEPARATEPADPASS
#include "passes/prepare/Passes.h.inc"

namespace {
struct HoistPadding final : OpInterfaceRewritePattern<qnn::WindowOpInterface> {
  HoistPadding(MLIRContext *context, const ConstantValues &constants)
      : OpInterfaceRewritePattern(context), constants(constants) {}

  LogicalResult matchAndRewrite(qnn::WindowOpInterface op,
                                PatternRewriter &rewriter) const override {
    qnn::Window window = op.getGeometry();
    if (!window.hasPadding())
      return rewriter.notifyMatchFailure(op, "no padding");
    // The pad would fold into its input, and never merge again.
    if (constants.containsResultsOf(op))
      return rewriter.notifyMatchFailure(op, "all operands are constant");
    std::optional<double> fill = op.getNeutralFill();
    if (!fill)
      return rewriter.notifyMatchFailure(op, "no fill value is neutral");

    auto [low, high] = window.getTensorPadding();
    Value padded = qnn::create<qnn::PadOp>(
        rewriter, op.getLoc(), op->getOperand(0), low, high, APFloat(*fill));
    rewriter.modifyOpInPlace(op, [&] {
      op->setOperand(0, padded);
      op.dropPadding();
    });
    return success();
  }

  const ConstantValues &constants;
};

struct SeparatePadPass final : impl::SeparatePadPassBase<SeparatePadPass> {
  void runOnOperation() override {
    ConstantValues constants(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add<HoistPadding>(&getContext(), constants);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
} // namespace qopt
