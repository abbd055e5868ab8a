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
      executable(std::move(executable)) {}

LogicalResult Runner::prepare() {
  auto shapes = llvm::map_to_vector(specs, std::mem_fn(&TensorSpec::shape));
  if (model && executable)
    plan = expectedToOptional(executable->plan(shapes));
  if (model && !plan) {
    isOpen |= executable != nullptr;
    executable.reset();
    executable = Executable::compile(model, specs, machine, /*threads=*/0,
                                     isOpen ? std::optional(OpenShapes())
                                            : std::nullopt);
  }
  if (!executable ||
      (!plan &&
       failed(check(context, executable->plan(shapes).moveInto(plan)))))
    return failure();
  ++numShapes;
  outputs.clear();
  for (auto [spec, shape] : llvm::zip(getOutputSpecs(), plan->outputShapes))
    outputs.emplace_back(spec.type, shape);
  return success();
}

LogicalResult Runner::run(ArrayRef<Tensor> inputs) {
  for (auto [spec, input] : llvm::zip_equal(specs, inputs)) {
    if (spec.shape == input.shape)
      continue;
    spec.shape = input.shape;
    plan.reset();
  }
  if (!plan && failed(prepare()))
    return failure();
  buffers.clear();
  for (const Tensor &input : inputs)
    buffers.push_back(input.bytes.data());
  if (executable->hasStages())
    return check(
        context,
        executable->compute(buffers, *plan, observer).moveInto(outputs));
  for (const Tensor &output : outputs)
    buffers.push_back(output.bytes.data());
  return check(context, executable->run(buffers, observer, &*plan));
}

} // namespace qopt
