#include "lib/execution/Runner.h"

#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

Runner::Runner(ModuleOp model, Machine machine, runtime::Observer observer)
    : context(model.getContext()), model(model), machine(machine),
      observer(std::move(observer)),
      specs(qopt::getInputSpecs(getEntry(model))) {}

Runner::Runner(MLIRContext *context, std::unique_ptr<Executable> executable)
    : context(context), specs(executable->getInputSpecs()),
      executable(std::move(executable)) {
  allocateOutputs();
}

void Runner::allocateOutputs() {
  outputs.clear();
  for (const TensorSpec &spec : executable->getOutputSpecs())
    outputs.emplace_back(spec.type, spec.shape);
}

LogicalResult Runner::run(ArrayRef<Tensor> inputs) {
  for (auto [spec, input] : llvm::zip_equal(specs, inputs)) {
    if (spec.shape == input.shape)
      continue;
    spec.shape = input.shape;
    executable.reset();
  }
  if (!executable) {
    executable = Executable::compile(model, specs, machine);
    if (!executable)
      return failure();
    ++numCompilations;
    allocateOutputs();
  }
  buffers.clear();
  for (const Tensor &tensor : llvm::concat<const Tensor>(inputs, outputs))
    buffers.push_back(tensor.bytes.data());
  return check(context, executable->run(buffers, observer));
}

} // namespace qopt
