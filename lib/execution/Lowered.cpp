#include "lib/execution/Lowered.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/OpenSizes.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"
#include "passes/lower/Passes.h"
#include "passes/quantize/BlockLayers.h"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace qopt {

/// Returns the PTX.
static FailureOr<StringRef> lowerForGpu(ModuleOp module, Machine machine) {
  PassManager device(module.getContext()), host(module.getContext());
  if (!getEntry(module)->hasAttr(qnn::kInputSizesAttr))
    buildLoweringPreparation(device);
  GenerateGpuKernelsPassOptions options;
  if (!machine.gpuArch.empty())
    options.arch = machine.gpuArch;
  options.tiles = machine.gpuTiles;
  options.rank = machine.gpuTileRank;
  buildGpuLowering(device, options);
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

/// Generated kernels are fixed to their instruction set, while oneDNN picks its
/// own at load. So a library for an older processor than this has none.
static Generated chooseGenerated(Machine machine, const Processor &processor,
                                 bool isOpen) {
  if (machine.target == Target::Llvm)
    return Generated::All;
  if (machine.purpose == Purpose::Trial && !isOpen)
    return Generated::None;
  if (processor.getIsa().dot == cpu::Dot::Vnni)
    return Generated::Int8;
  if (!processor.isHost || processor.getIsa().dot != cpu::Dot::Pairs)
    return Generated::None;
  return processor.getIsa().name == "avx2" ? Generated::Direct
                                           : Generated::Light;
}

static LogicalResult lowerForCpu(Lowered &lowered, Machine machine,
                                 const Processor &processor) {
  ModuleOp module = *lowered.module;
  PassManager tasks(module.getContext()), code(module.getContext());
  CpuOptions options;
  options.isOpen = getEntry(module)->hasAttr(qnn::kInputSizesAttr);
  options.generated = chooseGenerated(machine, processor, options.isOpen);
  if (!options.isOpen)
    buildLoweringPreparation(tasks);
  options.vectors.isa = processor.getIsa().name;
  options.vectors.amx = processor.hasAmx();
  buildCpuTasks(tasks, options);
  func::FuncOp entry = getEntry(module);
  if (failed(tasks.run(module)))
    return failure();
  if (machine.purpose == Purpose::Profile)
    lowered.steps = markSteps(entry);
  buildCpuCode(code);
  // This IR is large, and LLVM verifies what comes of it.
  code.enableVerifier(false);
  return code.run(module);
}

/// A layer that waits for its blocks runs only to be watched. A model of those
/// is mostly weights, which should be in memory once.
static void spareWeightCopies(ModuleOp model) {
  func::FuncOp entry = getEntry(model);
  if (llvm::any_of(llvm::make_pointer_range(entry.front()), asksForBlocks))
    entry->setAttr(qnn::kWeightsInPlaceAttr, UnitAttr::get(model.getContext()));
}

/// Null after an error.
static OwningOpRef<ModuleOp> cloneOpen(ModuleOp model,
                                       ArrayRef<TensorSpec> example,
                                       const OpenShapes &open) {
  std::vector<std::string> shapes;
  for (const TensorSpec &input : example)
    shapes.push_back(formatShape(input.shape));
  OwningOpRef<ModuleOp> clone = model.clone();
  spareWeightCopies(*clone);
  PassManager pm(model.getContext());
  buildOpenPreparation(pm, shapes,
                       llvm::map_to_vector(open.least, formatShape));
  return succeeded(pm.run(*clone)) ? std::move(clone) : nullptr;
}

FailureOr<Lowered> lowerModel(ModuleOp model, ArrayRef<TensorSpec> inputs,
                              Machine machine, const Processor &processor,
                              const std::optional<OpenShapes> &open) {
  if (processor.isArm && machine.target != Target::Llvm)
    return emitError(UnknownLoc::get(model.getContext()),
                     "an Arm --cpu needs --target llvm");
  if (machine.target != Target::Cuda && !machine.gpuArch.empty())
    return emitError(UnknownLoc::get(model.getContext()),
                     "--gpu-arch needs --target cuda");
  if (machine.target != Target::Cuda &&
      (!machine.gpuTiles.empty() || machine.gpuTileRank > 0))
    return emitError(UnknownLoc::get(model.getContext()),
                     "--gpu-tiles and --gpu-tile-rank need --target cuda");
  // A profile reports each kernel's work.
  bool staysOpen = open && machine.purpose != Purpose::Profile &&
                   llvm::any_of(getInputSpecs(getEntry(model)),
                                std::mem_fn(&TensorSpec::isOpen));
  OwningOpRef<ModuleOp> module = staysOpen ? cloneOpen(model, inputs, *open)
                                           : cloneWithShapes(model, inputs);
  if (!module)
    return failure();
  if (!staysOpen)
    spareWeightCopies(*module);
  func::FuncOp entry = getEntry(*module);
  entry.setName(Lowered::kEntry);
  Lowered lowered{std::move(module),
                  staysOpen ? getInputSpecs(entry) : inputs.vec(),
                  getOutputSpecs(entry),
                  "",
                  {}};
  if (machine.target != Target::Cuda) {
    if (failed(lowerForCpu(lowered, machine, processor)))
      return failure();
    return lowered;
  }
  FailureOr<StringRef> ptx = lowerForGpu(*lowered.module, machine);
  if (failed(ptx))
    return failure();
  lowered.ptx = *ptx;
  return lowered;
}

} // namespace qopt
