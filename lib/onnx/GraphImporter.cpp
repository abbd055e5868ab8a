#include "lib/onnx/GraphImporter.h"

#include "dialects/qnn/Annotations.h"
#include "lib/onnx/Operators.h"
#include "lib/onnx/SourceNodes.h"

using namespace mlir;
using llvm::createStringError;

namespace qopt::onnxio {

GraphImporter::GraphImporter(Graph &graph, OpBuilder &builder,
                             GraphImporter *outer)
    : builder(builder), graph(graph), outer(outer) {
  for (Node &node : graph.nodes)
    forEachRead(node, [&](StringRef name) { usedTensors.insert(name); });
  for (const Port &output : graph.outputs)
    usedTensors.insert(output.name);
}

/// Constants are made at their first use, which keeps the IR readable.
Value GraphImporter::lookUp(StringRef name) {
  if (name.empty())
    return nullptr;
  Value &value = values[name];
  if (ElementsAttr elements = graph.constants.lookup(name); elements && !value)
    value = qnn::createConstant(
        builder, NameLoc::get(builder.getStringAttr(name)), elements);
  return value || !outer ? value : outer->lookUp(name);
}

llvm::Error GraphImporter::importNode(const Node &node) {
  auto inputs = llvm::map_to_vector(
      node.inputs, [&](StringRef name) { return lookUp(name); });
  Block &body = *builder.getBlock();
  Operation *lastBefore = body.empty() ? nullptr : &body.back();

  NodeImporter importer(node, inputs, *this);
  const Operator *row = findOperator(node.opType);
  SmallVector<Value> outputs = {row ? row->import(importer)
                                    : importer.fail("is not supported")};
  outputs.append(importer.furtherOutputs);
  outputs.resize(node.outputs.size());
  for (auto [name, value] : llvm::zip(node.outputs, outputs))
    if (!value && !name.empty() && usedTensors.contains(name))
      importer.fail("has the unsupported output '" + name + "' in use");
  if (importer.hasFailed())
    return createStringError(importer.getError());

  llvm::SmallPtrSet<Operation *, 16> added(
      llvm::from_range,
      llvm::make_pointer_range(llvm::make_range(
          lastBefore ? std::next(lastBefore->getIterator()) : body.begin(),
          body.end())));
  if (row->isRestorable && !importer.staysApart)
    if (Attribute record =
            recordNode(node, getOpset(), inputs, outputs, usedTensors, added))
      getRecords().insert(record);
  for (auto [name, value] : llvm::zip(node.outputs, outputs)) {
    if (!value)
      continue;
    values[name] = value;
    // An identity, or a node that folded, gives a value that is not its own.
    Operation *op = value.getDefiningOp();
    if (added.contains(op) && !isa<qnn::ConstantOp>(op) && !name.empty() &&
        graph.sourceTensors.contains(name))
      qnn::setTensorName(value, name);
    // If the node that conversion added folds, the name returns to the first.
    if (graph.movedTensors.contains(name) && op && !isa<qnn::ConstantOp>(op) &&
        !qnn::getTensorName(value))
      qnn::setTensorName(value, name);
  }
  return llvm::Error::success();
}

llvm::Error GraphImporter::importNodes() {
  for (const Node &node : graph.nodes)
    if (llvm::Error error = importNode(node))
      return error;
  return llvm::Error::success();
}

llvm::Expected<SmallVector<Value>>
GraphImporter::importBody(Graph &body, ArrayRef<Value> inputs) {
  if (inputs.size() != body.inputs.size())
    return createStringError("it takes " + Twine(body.inputs.size()) +
                             " inputs, but gets " + Twine(inputs.size()));
  GraphImporter inner(body, builder, this);
  for (auto [port, input] : llvm::zip(body.inputs, inputs))
    inner.define(port.name, input);
  if (llvm::Error error = inner.importNodes())
    return error;
  SmallVector<Value> outputs;
  for (const Port &output : body.outputs)
    if (!outputs.emplace_back(inner.lookUp(output.name)) &&
        !output.name.empty())
      return createStringError("no node computes its output '" + output.name +
                               "'");
  return outputs;
}

} // namespace qopt::onnxio
