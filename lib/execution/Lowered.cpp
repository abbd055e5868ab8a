#include "lib/execution/Lowered.h"

#include "dialects/kernel/KernelOps.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace qopt {

/// Returns the PTX.
static FailureOr<StringRef> lowerForGpu(ModuleOp module, StringRef arch) {
  PassManager device(module.getContext()), host(module.getContext());
  buildGpuPipeline(device, arch.empty() ? GenerateGpuKernelsPassOptions().arch
                                        : arch.str());
  device.addPass(createEmbedPtxPass());
  if (failed(device.run(module)))
    return failure();
  StringRef ptx =
      cast<kernel::GraphOp>(getEntry(module).front().front()).getPtx();
  host.addPass(createPlanMemoryPass());
  host.addPass(createConvertToLlvmPass());
  host.addPass(createReconcileUnrealizedCastsPass());
  if (failed(host.run(module)))
    return failure();
  return ptx;
}

FailureOr<Lowered> lowerModel(ModuleOp model, ArrayRef<TensorSpec> inputs,
                              Machine machine) {
  if (machine.target != Target::Cuda && !machine.gpuArch.empty())
    return emitError(UnknownLoc::get(model.getContext()),
                     "--gpu-arch needs --target cuda");
  OwningOpRef<ModuleOp> module = cloneWithShapes(model, inputs);
  if (!module)
    return failure();
  func::FuncOp entry = getEntry(*module);
  entry.setName(Lowered::kEntry);
  std::vector<TensorSpec> outputs = getOutputSpecs(entry);

  FailureOr<StringRef> ptx = StringRef();
  PassManager pm(model.getContext());
  if (machine.target == Target::Cuda)
    ptx = lowerForGpu(*module, machine.gpuArch);
  else
    buildCpuPipeline(pm, {/*useKernels=*/machine.target == Target::OneDnn});
  if (failed(ptx) || failed(pm.run(*module)))
    return failure();
  return Lowered{std::move(module), inputs.vec(), std::move(outputs), *ptx};
}

} // namespace qopt
