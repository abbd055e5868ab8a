#include "lib/driver/Version1Model.h"

#include "dialects/qnn/Source.h"
#include "passes/Pipelines.h"
#include "passes/train/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace qopt {

OwningOpRef<ModuleOp> prepareAsVersion1(ModuleOp model,
                                        const Settings &settings) {
  // Preparing the model itself gives the same warnings.
  ScopedDiagnosticHandler quiet(model.getContext(), [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() != DiagnosticSeverity::Error);
  });
  OwningOpRef<ModuleOp> copy = model.clone();
  qnn::unsealSources(*copy);

  // This list must not follow changes to qopt-prepare.
  PassManager pm(model.getContext());
  pm.addPass(createFreezeFakeQuantPass());
  pm.addPass(createNameTensorsPass());
  pm.addPass(createFuseQdqPass());
  pm.addPass(createLayoutPass());
  pm.addPass(createFoldBatchNormPass());
  pm.addPass(createSeparateBiasPass());
  pm.addPass(createSeparatePadPass());
  pm.addPass(createConfigurePass(settings.config));
  pm.addPass(createSliceChannelPass());
  pm.addPass(
      createCanonicalizerPass(GreedyRewriteConfig().setUseTopDownTraversal(),
                              /*disabledPatterns=*/{"drop-empty-operands"}));
  pm.addPass(createFuseConstantPass());
  pm.addPass(createCSEPass());
  if (failed(pm.run(*copy)))
    return nullptr;
  return copy;
}

} // namespace qopt
