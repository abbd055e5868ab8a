#include "passes/cpu/Passes.h"
#include "passes/lower/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void qopt::buildCpuLowering(OpPassManager &pm, const CpuOptions &options) {
  buildCpuTasks(pm, options);
  buildCpuCode(pm, options.useArena);
}

void qopt::buildCpuTasks(OpPassManager &pm, const CpuOptions &options) {
  bool generates = options.generated != Generated::None || options.isOpen;
  if (generates && options.useKernels && options.generated != Generated::All) {
    // The kernel does not use AMX, so there it pays only once the scores
    // outgrow the cache.
    constexpr int64_t kMinKeysWithAmx = 512;
    pm.addPass(
        createFuseAttentionPass({options.vectors.amx ? kMinKeysWithAmx : 0}));
    pm.addPass(createCanonicalizerPass());
    // AMX multiplies only bytes.
    if (!options.vectors.amx)
      pm.addPass(createMergeBytesPass());
  }
  pm.addPass(createLowerToLinalgPass());
  if (options.useKernels) {
    pm.addPass(createMatchKernelsPass(
        {/*keepEpilogues=*/options.generated == Generated::All,
         /*words=*/true}));
    pm.addPass(createHoistElementwisePass());
    pm.addPass(
        createChooseCpuKernelsPass({options.generated, /*floats=*/true}));
    pm.addPass(createFuseEpiloguesPass());
  }
  if (generates)
    pm.addPass(createMatchShufflesPass());
  pm.addPass(createFuseElementwisePass());
  pm.addPass(createBufferizePass());
  // Removes the copies of buffers onto themselves.
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createExpandScalarsPass());
  if (generates)
    pm.addPass(createWriteInPlacePass());
  // Recurrent layers and weights in blocks have no other kernels.
  GenerateCpuKernelsPassOptions vectors = options.vectors;
  vectors.fma = options.generated != Generated::All;
  pm.addPass(createGenerateCpuKernelsPass(vectors));
  if (generates)
    pm.addPass(createVectorizeRowsPass({options.vectors.isa}));
  pm.addPass(createOutlineLoopsPass({options.useThreads}));
}

void qopt::buildCpuCode(OpPassManager &pm, bool useArena) {
  pm.addPass(createApproximateMathPass());
  pm.addPass(createPlanMemoryPass({useArena}));
  pm.addPass(createLowerSizesPass({useArena}));
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertToLlvmPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}
