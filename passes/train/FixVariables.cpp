#include "dialects/qnn/Builders.h"
#include "passes/train/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FIXVARIABLESPASS
#include "passes/train/Passes.h.inc"

void fixVariables(Operation *root) {
  llvm::SetVector<Block *> changed;
  root->walk([&](qnn::VariableOp op) {
    OpBuilder b(op);
    op.replaceAllUsesWith(qnn::createConstant(b, op.getLoc(), op.getValue()));
    changed.insert(op->getBlock());
  });
  for (Block *block : changed)
    qnn::eraseDeadOps(*block);
}

namespace {
struct FixVariablesPass final : impl::FixVariablesPassBase<FixVariablesPass> {
  void runOnOperation() override { fixVariables(getOperation()); }
};
} // namespace
} // namespace qopt
