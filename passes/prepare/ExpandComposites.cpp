#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "passes/prepare/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EXPANDCOMPOSITESPASS
#include "passes/prepare/Passes.h.inc"

namespace {
struct ExpandCompositesPass final
    : impl::ExpandCompositesPassBase<ExpandCompositesPass> {
  void runOnOperation() override {
    getOperation().walk([](qnn::CompositeOpInterface op) {
      OpBuilder b(op);
      Value result = op.decompose(b);
      // The op's own type may leave open a size that its parts know.
      result.setType(op->getResult(0).getType());
      qnn::moveIdentity(op->getResult(0), result);
      op->replaceAllUsesWith(ValueRange(result));
      op->erase();
    });
  }
};
} // namespace
} // namespace qopt
