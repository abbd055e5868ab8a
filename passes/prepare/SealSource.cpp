#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Source.h"
#include "passes/prepare/Passes.h"

namespace qopt {
#define GEN_PASS_DEF_SEALSOURCEPASS
#include "passes/prepare/Passes.h.inc"

namespace {
struct SealSourcePass final : impl::SealSourcePassBase<SealSourcePass> {
  void runOnOperation() override { qnn::sealSources(getOperation()); }
};
} // namespace
} // namespace qopt
