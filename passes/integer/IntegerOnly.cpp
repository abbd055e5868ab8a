#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "passes/integer/Passes.h"
#include "passes/prepare/Passes.h"
#include "passes/quantize/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_INTEGERONLYPASS
#include "passes/integer/Passes.h.inc"

namespace {
OpPassManager buildIntegerPasses() {
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(createDecomposePass());
  pm.addPass(createFuseConstantPass({QuantizedConstants::Fold}));
  pm.addPass(createConvertToIntegersPass());
  pm.addPass(createFuseConstantPass({QuantizedConstants::Fold}));
  pm.addPass(createCSEPass());
  pm.addPass(createInsertClipPass());
  pm.addPass(createToFixedPointPass());
  // The multipliers have moved the bounds a little.
  pm.addPass(createInsertClipPass({/*overflowOnly=*/true}));
  pm.addPass(createVerifyIntegerOnlyPass({/*allowRestored=*/true}));
  return pm;
}

struct IntegerOnlyPass final : impl::IntegerOnlyPassBase<IntegerOnlyPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    buildIntegerPasses().getDependentDialects(registry);
  }

  void runOnOperation() override {
    auto asks = [](func::FuncOp function) {
      return qnn::Recipe::ofModel(function).integerOnly;
    };
    if (ifConfigured &&
        llvm::none_of(getOperation().getOps<func::FuncOp>(), asks))
      return markAllAnalysesPreserved();
    OpPassManager pm = buildIntegerPasses();
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
