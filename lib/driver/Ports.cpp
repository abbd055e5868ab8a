#include "lib/driver/Ports.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/onnx/Import.h"
#include "passes/lower/Passes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace qopt {

LogicalResult applyShapes(func::FuncOp entry,
                          const llvm::StringMap<SmallVector<int64_t>> &shapes) {
  std::vector<std::string> names = getNames(getInputSpecs(entry));
  for (StringRef name : shapes.keys())
    if (!llvm::is_contained(names, name))
      return fail(entry.getContext())
             << "--shape names '" << name << "', but the model's inputs are '"
             << llvm::join(names, "', '") << "'";
  SmallVector<SmallVector<int64_t>> ordered;
  for (auto [name, type] : llvm::zip(names, entry.getArgumentTypes()))
    ordered.push_back(shapes.contains(name)
                          ? shapes.at(name)
                          : llvm::to_vector(cast<ShapedType>(type).getShape()));
  return specializeShapes(entry, ordered);
}

/// An unnamed input goes by its position, so the others get their names first.
static LogicalResult eraseUnused(func::FuncOp entry) {
  qnn::eraseDeadOps(entry.front());
  llvm::BitVector unused;
  for (auto [argument, name] :
       llvm::zip(entry.getArguments(), getNames(getInputSpecs(entry)))) {
    qnn::setTensorName(argument, name);
    unused.push_back(argument.use_empty());
  }
  return entry.eraseArguments(unused);
}

LogicalResult applyOutputs(func::FuncOp entry,
                           ArrayRef<std::string> requested) {
  if (requested.empty())
    return success();
  MLIRContext *context = entry.getContext();
  llvm::StringMap<Value> tensors;
  bool isQuantized = false;
  qnn::forEachValue(entry, [&](Value value) {
    isQuantized |= qnn::isQuantized(value.getType());
    if (StringAttr name = qnn::getTensorName(value))
      tensors[name] = value;
  });
  Operation *terminator = entry.front().getTerminator();
  std::vector<std::string> own = getNames(getOutputSpecs(entry));
  for (auto [name, value] : llvm::zip(own, terminator->getOperands()))
    tensors[name] = value;
  std::vector<std::string> names;
  if (failed(check(context, selectOutputs(requested, own,
                                          {llvm::from_range, tensors.keys()})
                                .moveInto(names))))
    return failure();

  SmallVector<Value> results;
  SmallVector<DictionaryAttr> attributes;
  for (const std::string &name : names) {
    size_t index = llvm::find(own, name) - own.begin();
    // Inner tensors are saturated to what their readers need, and transposed.
    if (index == own.size() && isQuantized)
      return fail(context)
             << "'" << name
             << "' is inside a quantized model; give --outputs when quantizing";
    NamedAttrList list(index < own.size() ? entry.getResultAttrDict(index)
                                          : nullptr);
    list.set(qnn::kNameAttr, StringAttr::get(context, name));
    attributes.push_back(list.getDictionary(context));
    results.push_back(tensors.at(name));
  }
  terminator->setOperands(results);
  entry.setType(FunctionType::get(context, entry.getArgumentTypes(),
                                  terminator->getOperandTypes()));
  entry.setAllResultAttrs(attributes);
  return eraseUnused(entry);
}

} // namespace qopt
