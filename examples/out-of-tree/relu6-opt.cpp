// An mlir-opt with qopt's dialect and passes, and one pass of its own.

#include "qopt/Passes.h"
#include "qopt/Qnn.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;
namespace qnn = qopt::qnn;

namespace {
/// relu(x) -> clip(x, 0, 6), for hardware whose activations stop there.
struct BoundRelu final : OpRewritePattern<qnn::ReluOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(qnn::ReluOp op,
                                PatternRewriter &rewriter) const override {
    if (!op.getType().getElementType().isF32())
      return rewriter.notifyMatchFailure(op, "not float");
    Value clip = qnn::create<qnn::ClipOp>(rewriter, op.getLoc(), op.getInput(),
                                          APFloat(0.0), APFloat(6.0));
    // Calibration knows the tensor by its name.
    qnn::moveIdentity(op, clip);
    rewriter.replaceOp(op, clip);
    return success();
  }
};

struct BoundReluPass final
    : PassWrapper<BoundReluPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BoundReluPass)

  StringRef getArgument() const override { return "bound-relu"; }
  StringRef getDescription() const override { return "Turns ReLU into ReLU6"; }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add<BoundRelu>(&getContext());
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  qopt::registerDialects(registry);
  qopt::registerPasses();
  PassRegistration<BoundReluPass>();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "qopt with ReLU6\n", registry));
}
