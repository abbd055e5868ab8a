#include "dialects/qnn/Builders.h"
#include "passes/prepare/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_SEPARATEBIASPASS
#include "passes/prepare/Passes.h.inc"

namespace {
struct SeparateBiasPass final : impl::SeparateBiasPassBase<SeparateBiasPass> {
  void runOnOperation() override {
    OpBuilder builder(&getContext());
    getOperation().walk([&](qnn::BiasOpInterface op) {
      if (!op.getBiasMutable().empty())
        qnn::detachBias(builder, op);
    });
  }
};
} // namespace
} // namespace qopt
