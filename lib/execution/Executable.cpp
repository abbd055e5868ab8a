#include "lib/execution/Executable.h"

#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace qopt {

/// A fixed name, which cannot clash with a symbol of the host process.
static constexpr StringLiteral kEntry = "qopt_model";

static llvm::StringMap<const void *> getRuntimeSymbols() {
#define QOPT_SYMBOL(name)                                                      \
  {                                                                            \
    #name, reinterpret_cast<const void *>(&runtime::name)                      \
  }
  return {QOPT_SYMBOL(qopt_create_conv), QOPT_SYMBOL(qopt_create_matmul),
          QOPT_SYMBOL(qopt_run_kernel),  QOPT_SYMBOL(qopt_run_parallel),
          QOPT_SYMBOL(qopt_check),       QOPT_SYMBOL(qopt_observe)};
#undef QOPT_SYMBOL
}

std::unique_ptr<Executable> Executable::compile(ModuleOp model,
                                                ArrayRef<TensorSpec> inputs,
                                                Target target) {
  OwningOpRef<ModuleOp> module = cloneWithShapes(model, inputs);
  if (!module)
    return nullptr;
  func::FuncOp entry = getEntry(*module);
  entry.setName(kEntry);
  std::unique_ptr<Executable> executable(
      new Executable(UnknownLoc::get(model.getContext())));
  executable->outputSpecs = qopt::getOutputSpecs(entry);

  PassManager pm(model.getContext());
  buildCpuPipeline(pm, {/*useKernels=*/target == Target::OneDnn});
  if (failed(pm.run(*module)))
    return nullptr;
  if (llvm::Error error = Jit::compile(*module, kEntry, Jit::Effort::RunOften,
                                       getRuntimeSymbols())
                              .moveInto(executable->jit)) {
    emitError(executable->loc, toString(std::move(error)));
    return nullptr;
  }

  executable->jit->load(&executable->context);
  executable->context.allocateScratch();
  if (failed(executable->checkRuntime()))
    return nullptr;
  for (const std::string &reason : executable->context.getSlowReasons())
    emitWarning(executable->loc, reason);
  return executable;
}

std::vector<Tensor> Executable::allocateOutputs() const {
  std::vector<Tensor> outputs;
  outputs.reserve(outputSpecs.size());
  for (const TensorSpec &spec : outputSpecs)
    outputs.emplace_back(spec.type, spec.shape);
  return outputs;
}

LogicalResult Executable::run(ArrayRef<Tensor> inputs,
                              MutableArrayRef<Tensor> outputs) {
  buffers.clear();
  for (const Tensor &tensor : llvm::concat<const Tensor>(inputs, outputs))
    buffers.push_back(tensor.bytes.data());
  jit->run(buffers, &context);
  return checkRuntime();
}

LogicalResult Executable::checkRuntime() const {
  if (context.getError().empty())
    return success();
  return emitError(loc, context.getError());
}

} // namespace qopt
