#include "lib/driver/Runner.h"

#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

Runner::Runner(ModuleOp model, Target target, runtime::Observer observer)
    : model(model), target(target), observer(std::move(observer)),
      specs(qopt::getInputSpecs(getEntry(model))) {}

LogicalResult Runner::run(ArrayRef<Tensor> inputs) {
  for (auto [spec, input] : llvm::zip_equal(specs, inputs)) {
    if (spec.shape == input.shape)
      continue;
    spec.shape = input.shape;
    executable.reset();
  }
  if (!executable) {
    executable = Executable::compile(model, specs, target);
    if (!executable)
      return failure();
    ++numCompilations;
    executable->setObserver(observer);
    outputs = executable->allocateOutputs();
  }
  return executable->run(inputs, outputs);
}

} // namespace qopt
