#include "lib/onnx/Cuts.h"

#include "lib/onnx/Import.h"
#include "lib/onnx/Protos.h"
#include "lib/onnx/Tensors.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include <onnx/shape_inference/implementation.h>

using namespace mlir;
using onnx::GraphProto;
using onnx::NodeProto;
using onnx::ValueInfoProto;

namespace qopt::onnxio {

static llvm::StringSet<> listTensors(const GraphProto &graph) {
  llvm::StringSet<> tensors;
  for (const NodeProto &node : graph.node())
    tensors.insert_range(node.output());
  for (const ValueInfoProto &input : graph.input())
    tensors.insert(input.name());
  tensors.erase("");
  return tensors;
}

void addInputs(onnx::ModelProto &model, ArrayRef<std::string> requested) {
  GraphProto &graph = *model.mutable_graph();
  auto names = selectOutputs(requested, {}, listTensors(graph));
  if (!names)
    throw ModelError(toString(names.takeError()));
  onnx::shape_inference::InferShapes(model);
  llvm::StringMap<onnx::TypeProto> types;
  for (const auto *list : {&graph.value_info(), &graph.output()})
    for (const ValueInfoProto &value : *list)
      types[value.name()] = value.type();
  for (NodeProto &node : *graph.mutable_node()) {
    for (std::string &output : *node.mutable_output()) {
      if (!llvm::is_contained(*names, output))
        continue;
      ValueInfoProto &input = *graph.add_input();
      input.set_name(output);
      auto &type =
          *(*input.mutable_type() = types[output]).mutable_tensor_type();
      if (type.elem_type() == onnx::TensorProto::UNDEFINED)
        type.set_elem_type(onnx::TensorProto::FLOAT);
      // The node may have other outputs in use.
      output += "/before the cut";
    }
  }
}

void replaceOutputs(GraphProto &graph, ArrayRef<std::string> requested) {
  llvm::StringSet<> tensors = listTensors(graph);
  std::vector<std::string> own;
  llvm::StringMap<ValueInfoProto> declared;
  for (const ValueInfoProto &output : graph.output()) {
    own.push_back(output.name());
    declared[output.name()] = output;
    tensors.insert(output.name());
  }
  auto names = selectOutputs(requested, own, tensors);
  if (!names)
    throw ModelError(toString(names.takeError()));
  graph.clear_output();
  for (const std::string &name : *names)
    (*graph.add_output() = declared[name]).set_name(name);
}

llvm::StringSet<> removeDeadNodes(GraphProto &graph) {
  llvm::StringSet<> live;
  for (const ValueInfoProto &output : graph.output())
    live.insert(output.name());
  auto isDead = [&](const NodeProto &node) {
    return llvm::none_of(node.output(), [&](StringRef name) {
      return !name.empty() && live.contains(name);
    });
  };
  for (NodeProto &node : llvm::reverse(*graph.mutable_node()))
    if (!isDead(node))
      walkReads(node, [&](StringRef name) { live.insert(name); });
  eraseIf(graph.mutable_node(), isDead);
  return live;
}

/// For a graph whose unsupported nodes lie from `first` to `last`.
static std::string suggestCuts(const GraphProto &graph, const NodeProto &first,
                               const NodeProto &last) {
  llvm::StringSet<> computed, read;
  for (const NodeProto &node : graph.node()) {
    read.insert_range(node.input());
    if (node.input_size() > 0)
      computed.insert_range(node.output());
  }
  SmallVector<std::string> ways;
  auto suggest = [&](StringRef flag, const auto &names,
                     const llvm::StringSet<> &suitable, StringRef effect) {
    llvm::SetVector<StringRef> chosen;
    for (const std::string &name : names)
      if (!name.empty() && suitable.contains(name))
        chosen.insert(name);
    if (!chosen.empty())
      ways.push_back(
          (flag + " '" + llvm::join(chosen, ",") + "' " + effect).str());
  };
  suggest("--outputs", first.input(), computed, "would end the model before");
  suggest("--inputs", last.output(), read, "would start it after");
  return ways.empty() ? "" : "; " + llvm::join(ways, ", and ");
}

void rejectUnsupported(GraphProto &graph,
                       function_ref<bool(StringRef)> isSupported) {
  constexpr size_t kMaxListedNodes = 3;
  std::map<std::string, std::vector<std::string>> nodesByOperator;
  const NodeProto *first = nullptr, *last = nullptr;
  for (NodeProto &outer : *graph.mutable_node())
    walkNodes(outer, [&](const NodeProto &node) {
      if (isSupported(getOpType(node)))
        return;
      nodesByOperator[getOpType(node)].push_back("'" + getName(node) + "'");
      first = first ? first : &outer;
      last = &outer;
    });
  std::vector<std::string> entries;
  for (const auto &[opType, nodes] : nodesByOperator) {
    std::string list =
        llvm::join(ArrayRef(nodes).take_front(kMaxListedNodes), ", ");
    if (nodes.size() > kMaxListedNodes)
      list +=
          " and " + std::to_string(nodes.size() - kMaxListedNodes) + " more";
    entries.push_back(opType + (nodes.size() > 1 ? " (nodes " : " (node ") +
                      list + ")");
  }
  if (first)
    throw ModelError(
        Twine("unsupported operator") + (entries.size() > 1 ? "s: " : ": ") +
        llvm::join(entries, ", ") + suggestCuts(graph, *first, *last));
}

} // namespace qopt::onnxio
