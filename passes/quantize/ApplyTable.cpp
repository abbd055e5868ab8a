#include "dialects/qnn/QnnOps.h"
#include "lib/calibration/Table.h"
#include "passes/quantize/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_APPLYTABLEPASS
#include "passes/quantize/Passes.h.inc"

LogicalResult applyTable(ModuleOp module, StringRef path) {
  if (path.empty())
    return success();
  llvm::Expected<CalibrationTable> table = CalibrationTable::read(path);
  if (llvm::Error error = table ? table->applyTo(module) : table.takeError())
    return emitError(UnknownLoc::get(module.getContext()),
                     toString(std::move(error)));
  return success();
}

namespace {
struct ApplyTablePass final : impl::ApplyTablePassBase<ApplyTablePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(applyTable(getOperation(), table)))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
