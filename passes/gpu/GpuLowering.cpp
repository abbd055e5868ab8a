#include "passes/codegen/Passes.h"
#include "passes/gpu/Passes.h"
#include "passes/gpu/Tiles.h"
#include "passes/lower/Passes.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void qopt::buildGpuLayers(OpPassManager &pm) {
  FuseAttentionPassOptions attention;
  attention.maxWidth = simt::kMaxHeadWidth;
  pm.addPass(createExpandBlocksPass());
  pm.addPass(createExpandWordsPass());
  pm.addPass(createFuseAttentionPass(attention));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createLowerToLinalgPass());
  pm.addPass(createMatchKernelsPass());
  pm.addPass(createHoistElementwisePass());
  pm.addPass(createFuseEpiloguesPass({/*gpu=*/true}));
}

void qopt::buildGpuLowering(OpPassManager &pm,
                            const GenerateGpuKernelsPassOptions &options) {
  buildGpuLayers(pm);
  pm.addPass(createAlignOperandsPass());
  pm.addPass(createFusePadsPass());
  pm.addPass(createFuseElementwisePass());
  pm.addPass(createBufferizePass());
  // Removes the copies of buffers onto themselves.
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createExpandScalarsPass());
  pm.addPass(createGenerateGpuKernelsPass(options));
  pm.addPass(createCSEPass());
  pm.addPass(createExpandLibraryMathPass());
  pm.addPass(createApproximateMathPass());
  pm.addPass(createPlanMemoryPass());
  pm.addPass(createLowerSizesPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertToNvvmPass());
}
