#include "dialects/qnn/Blocks.h"
#include "dialects/qnn/Builders.h"
#include "passes/lower/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EXPANDBLOCKSPASS
#include "passes/lower/Passes.h.inc"

namespace {
struct ExpandBlocksPass final : impl::ExpandBlocksPassBase<ExpandBlocksPass> {
  void runOnOperation() override {
    getOperation().walk([](qnn::BlockDenseOp op) {
      qnn::BlockMatrix matrix(*qnn::BlockWeights::of(op));
      std::vector<float> reals;
      for (int64_t row : llvm::seq(matrix.rows))
        for (int64_t column : llvm::seq(matrix.columns))
          reals.push_back(matrix.getReal(row, column));
      OpBuilder b(op);
      Value weights = qnn::createConstant(
          b, op.getLoc(),
          qnn::makeElements(op.getType().clone({matrix.rows, matrix.columns}),
                            reals));
      auto dense = qnn::DenseOp::create(b, op.getLoc(), op.getType(),
                                        op.getInput(), weights, Value());
      dense->setDiscardableAttrs(op->getDiscardableAttrDictionary());
      op.replaceAllUsesWith(dense.getResult());
      op.erase();
    });
  }
};
} // namespace
} // namespace qopt
