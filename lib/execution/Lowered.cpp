#include "lib/execution/Lowered.h"

#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace qopt {

FailureOr<Lowered> lowerModel(ModuleOp model, ArrayRef<TensorSpec> inputs,
                              Target target) {
  OwningOpRef<ModuleOp> module = cloneWithShapes(model, inputs);
  if (!module)
    return failure();
  func::FuncOp entry = getEntry(*module);
  entry.setName(Lowered::kEntry);
  std::vector<TensorSpec> outputs = getOutputSpecs(entry);

  PassManager pm(model.getContext());
  buildCpuPipeline(pm, {/*useKernels=*/target == Target::OneDnn});
  if (failed(pm.run(*module)))
    return failure();
  return Lowered{std::move(module), inputs.vec(), std::move(outputs)};
}

} // namespace qopt
