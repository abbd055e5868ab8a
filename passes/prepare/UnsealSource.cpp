#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Source.h"
#include "passes/prepare/Passes.h"

namespace qopt {
#define GEN_PASS_DEF_UNSEALSOURCEPASS
#include "passes/prepare/Passes.h.inc"

namespace {
struct UnsealSourcePass final : impl::UnsealSourcePassBase<UnsealSourcePass> {
  void runOnOperation() override { qnn::unsealSources(getOperation()); }
};
} // namespace
} // namespace qopt
