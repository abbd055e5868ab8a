// Builds the graph for a function, one op at a time.

#include "lib/onnx/Export.h"

#include "dialects/qnn/Metadata.h"
#include "dialects/qnn/Recipe.h"
#include "lib/onnx/OpExporter.h"
#include "lib/onnx/SourceNodes.h"

using namespace mlir;

namespace qopt::onnxio {

static ModelTraits findTraits(func::FuncOp function) {
  ModelTraits traits;
  qnn::forEachValue(function, [&](Value value) {
    traits.isQuantized |= qnn::isQuantized(value.getType());
    traits.isCalibrated |= qnn::getCalibratedRange(value).has_value();
  });
  // The recipe decides only where no layer shows the scheme.
  traits.isSymmetric = qnn::Recipe::ofModel(function).isSymmetric();
  bool hasAffineLayer = false;
  for (auto layer : function.getOps<qnn::ContractionOpInterface>()) {
    if (!qnn::isQuantized(layer.getInput().getType()))
      continue;
    hasAffineLayer |= !qnn::QuantParams::of(layer.getInput()).isSymmetric();
    traits.isSymmetric = !hasAffineLayer;
  }
  return traits;
}

/// Renames a computed tensor where it can, as an Identity may keep a runtime
/// from fusing the last layer.
static void connectOutputs(GraphBuilder &g, ValueRange results) {
  auto sources = llvm::map_to_vector(
      results, [&](Value result) { return g.getStored(result); });
  llvm::StringSet<> renamable;
  for (const Node &node : g.graph.nodes)
    renamable.insert_range(node.outputs);
  llvm::StringMap<std::string> renamed;
  for (auto [port, source] : llvm::zip(g.graph.outputs, sources)) {
    if (renamable.erase(source))
      renamed[source] = port.name;
    else if (source != port.name)
      g.graph.nodes.push_back({port.name,
                               "Identity",
                               {source},
                               {port.name},
                               g.attrs.getDictionaryAttr({})});
  }
  auto rename = [&](std::string &name) {
    if (renamed.contains(name))
      name = renamed.lookup(name);
  };
  for (Node &node : g.graph.nodes) {
    forEachRead(node, rename);
    llvm::for_each(node.outputs, rename);
  }
}

static void removeDeadNodes(Graph &graph) {
  llvm::StringSet<> live;
  for (const Port &output : graph.outputs)
    live.insert(output.name);
  auto isDead = [&](const Node &node) {
    return llvm::none_of(
        node.outputs, [&](StringRef output) { return live.contains(output); });
  };
  for (Node &node : llvm::reverse(graph.nodes)) {
    for (auto &body : llvm::make_second_range(node.graphs))
      removeDeadNodes(*body);
    if (!isDead(node))
      forEachRead(node, [&](StringRef name) { live.insert(name); });
  }
  llvm::erase_if(graph.nodes, isDead);
}

} // namespace qopt::onnxio

FailureOr<qopt::onnxio::Graph> qopt::exportOnnx(func::FuncOp function,
                                                ArrayRef<std::string> inputs,
                                                ArrayRef<std::string> outputs) {
  using namespace onnxio;
  if (qnn::Recipe::ofModel(function).integerOnly)
    return emitError(UnknownLoc::get(function.getContext()),
                     kNoIntegerOnlyOnnx);
  GraphBuilder g(function.getContext(), findTraits(function));
  g.graph.metadata =
      function->getAttrOfType<DictionaryAttr>(qnn::kMetadataAttr);
  g.graph.opset = kBaseOpset;
  Block &body = function.front();
  for (auto [i, name] : llvm::enumerate(inputs)) {
    g.reserve(name);
    g.setStored(body.getArgument(i), name);
    g.graph.inputs.push_back(
        describePort(name, body.getArgument(i).getType(),
                     function.getArgAttrOfType<ArrayAttr>(i, qnn::kDimsAttr)));
  }
  ValueRange results = body.getTerminator()->getOperands();
  for (auto [i, name] : llvm::enumerate(outputs)) {
    const auto *input = llvm::find(inputs, name);
    if (input != inputs.end() &&
        results[i] != body.getArgument(input - inputs.begin()))
      return emitError(function.getLoc())
             << "ONNX cannot call both an input and an output '" << name << "'";
    g.reserve(name);
    g.graph.outputs.push_back(describePort(
        name, results[i].getType(),
        function.getResultAttrOfType<ArrayAttr>(i, qnn::kDimsAttr)));
  }

  qnn::Scopes scopes(body);
  g.scopes = &scopes;
  SourceNodes sourceNodes(function, g.traits);
  g.sourceNodes = &sourceNodes;
  if (failed(scopes.verify()) || failed(exportScope(g, scopes.getRoot())))
    return failure();
  connectOutputs(g, results);
  removeDeadNodes(g.graph);
  return std::move(g.graph);
}
