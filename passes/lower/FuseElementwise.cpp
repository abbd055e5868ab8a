#include "dialects/kernel/Sizes.h"
#include "passes/lower/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FUSEELEMENTWISEPASS
#include "passes/lower/Passes.h.inc"

namespace {
/// Bounds a loop body, and with it the time to fuse and compile a long chain.
constexpr size_t kMaxBodySize = 128;

bool isComputedOnce(OpOperand *operand) {
  auto consumer = cast<linalg::LinalgOp>(operand->getOwner());
  auto producer = operand->get().getDefiningOp<linalg::LinalgOp>();
  if (!producer || !producer->hasOneUse())
    return false;
  return consumer.getMatchingIndexingMap(operand).isPermutation() &&
         consumer.getBlock()->getOperations().size() +
                 producer.getBlock()->getOperations().size() <=
             kMaxBodySize;
}

struct FuseElementwisePass final
    : impl::FuseElementwisePassBase<FuseElementwisePass> {
  void runOnOperation() override {
    MLIRContext *context = &getContext();
    RewritePatternSet patterns(context);
    linalg::populateElementwiseOpsFusionPatterns(patterns, isComputedOnce);
    kernel::populateDimPatterns(patterns);
    linalg::populateDecomposePadPatterns(patterns);
    tensor::CollapseShapeOp::getCanonicalizationPatterns(patterns, context);
    tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, context);
    if (failed(applyPatternsGreedily(
            getOperation(), std::move(patterns),
            GreedyRewriteConfig().setUseTopDownTraversal())))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
