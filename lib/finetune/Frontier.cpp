#include "lib/finetune/Frontier.h"

#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace qopt {

std::unique_ptr<Executable> ModelPart::compile() const {
  return Executable::compile(*module, getInputSpecs(getEntry(*module)),
                             {Target::OneDnn, "", Purpose::Trial});
}

LogicalResult Frontier::append(ValueRange values, std::vector<Tensor> tensors) {
  for (auto [value, tensor] : llvm::zip(values, tensors)) {
    Batch batch;
    batch.inputs.push_back(std::move(tensor));
    if (failed(check(value.getContext(), held[value].add(batch))))
      return failure();
  }
  return success();
}

LogicalResult Frontier::addRow(std::vector<Tensor> inputs) {
  ++numRows;
  return append(model.getArguments(), std::move(inputs));
}

FailureOr<std::vector<Tensor>> Frontier::read(ArrayRef<Value> values,
                                              size_t row) const {
  std::vector<Tensor> tensors;
  for (Value value : values) {
    Batch batch;
    if (failed(
            check(value.getContext(), held.at(value).get(row).moveInto(batch))))
      return failure();
    tensors.push_back(std::move(batch.inputs.front()));
  }
  return tensors;
}

ModelPart Frontier::outline(ArrayRef<Value> results) const {
  ModelPart part{ModuleOp::create(model->getLoc()), {}};
  llvm::SetVector<Value> needed(llvm::from_range, results);
  for (size_t i = 0; i < needed.size(); ++i) {
    if (held.contains(needed[i]))
      part.inputs.push_back(needed[i]);
    else
      needed.insert_range(needed[i].getDefiningOp()->getOperands());
  }
  auto b = OpBuilder::atBlockEnd(part.module->getBody());
  auto function = func::FuncOp::create(
      b, model->getLoc(), "part",
      b.getFunctionType(ValueRange(part.inputs), ValueRange(results)));
  b.setInsertionPointToStart(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(part.inputs, function.getArguments());
  for (Operation &op : model->getRegion(0).front().without_terminator())
    if (llvm::any_of(op.getResults(), [&](Value result) {
          return needed.contains(result) && !held.contains(result);
        }))
      b.clone(op, mapping)->setDiscardableAttrs(b.getDictionaryAttr({}));
  func::ReturnOp::create(b, model->getLoc(),
                         llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));
  return part;
}

LogicalResult Frontier::run(
    ArrayRef<Value> results, size_t firstRow,
    function_ref<LogicalResult(size_t, std::vector<Tensor>)> use) const {
  ModelPart part = outline(results);
  std::unique_ptr<Executable> code = part.compile();
  if (!code)
    return failure();
  for (size_t row = firstRow; row < numRows; ++row) {
    FailureOr<std::vector<Tensor>> inputs = read(part.inputs, row);
    if (failed(inputs))
      return failure();
    std::vector<Tensor> outputs;
    for (const TensorSpec &spec : code->getOutputSpecs())
      outputs.emplace_back(spec.type, spec.shape);
    SmallVector<const void *> buffers;
    for (const Tensor &tensor : llvm::concat<Tensor>(*inputs, outputs))
      buffers.push_back(tensor.bytes.data());
    if (failed(check(model->getContext(), code->run(buffers))) ||
        failed(use(row, std::move(outputs))))
      return failure();
  }
  return success();
}

LogicalResult Frontier::advance(ArrayRef<Value> results) {
  llvm::SetVector<Value> added(llvm::from_range, results);
  added.remove_if([&](Value value) { return held.contains(value); });
  if (added.empty())
    return success();
  return run(added.getArrayRef(), 0, [&](size_t, std::vector<Tensor> tensors) {
    return append(added.getArrayRef(), std::move(tensors));
  });
}

void Frontier::keepOnly(ArrayRef<Value> values) {
  for (Value value : llvm::to_vector(held.keys()))
    if (!isa<BlockArgument>(value) && !llvm::is_contained(values, value))
      held.erase(value);
}

} // namespace qopt
