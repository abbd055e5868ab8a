#include "passes/codegen/Passes.h"
#include "passes/gpu/Passes.h"
#include "passes/lower/Passes.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void qopt::buildGpuLowering(OpPassManager &pm, StringRef arch) {
  pm.addPass(createLowerToLinalgPass());
  pm.addPass(createMatchKernelsPass());
  pm.addPass(createHoistElementwisePass());
  pm.addPass(createFuseEpiloguesPass({/*gpu=*/true}));
  pm.addPass(createAlignOperandsPass());
  pm.addPass(createFuseElementwisePass());
  pm.addPass(createBufferizePass());
  // Removes the copies of buffers onto themselves.
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createExpandScalarsPass());
  pm.addPass(createGenerateGpuKernelsPass({arch.str()}));
  pm.addPass(createCSEPass());
  pm.addPass(createExpandLibraryMathPass());
  pm.addPass(createApproximateMathPass());
  pm.addPass(createPlanMemoryPass());
  pm.addPass(createLowerSizesPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertToNvvmPass());
}
