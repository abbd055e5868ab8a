// Tables and checkpoints hold this hash, so what goes into it must not change.

#include "lib/onnx/ModelHash.h"

#include "lib/onnx/Opsets.h"
#include "lib/onnx/Tensors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

using llvm::StringRef;

namespace qopt::onnxio {
namespace {

class ModelHasher {
public:
  ModelHasher(const onnx::ModelProto &model, StringRef modelPath)
      : modelPath(modelPath), namesCalls(!model.functions().empty()) {
    addGraph(model.graph(), model.opset_import());
    for (const auto *function :
         sortBy(model.functions(), [](const onnx::FunctionProto &each) {
           return std::tie(each.domain(), each.name(), each.overload());
         }))
      addFunction(*function);
  }

  std::string getHash() const {
    return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, 16);
  }

private:
  template <typename T>
  using List = google::protobuf::RepeatedPtrField<T>;
  using Opsets = List<onnx::OperatorSetIdProto>;

  template <typename T, typename Key>
  static std::vector<const T *> sortBy(const List<T> &list, Key key) {
    std::vector<const T *> sorted;
    for (const T &element : list)
      sorted.push_back(&element);
    llvm::stable_sort(
        sorted, [&](const T *a, const T *b) { return key(*a) < key(*b); });
    return sorted;
  }
  template <typename T>
  static std::vector<const T *> sortByName(const List<T> &list) {
    return sortBy(list, [](const T &each) { return StringRef(each.name()); });
  }

  static StringRef getDomain(StringRef domain) {
    return isStandardDomain(domain) ? "" : domain;
  }

  void add(int64_t number) { text += std::to_string(number) + " "; }
  void add(float number) { add(int64_t{llvm::bit_cast<int32_t>(number)}); }
  void add(StringRef word) {
    add(static_cast<int64_t>(word.size()));
    text += word;
  }
  template <typename Range>
  void addAll(const Range &range) {
    add(int64_t{range.size()});
    for (const auto &element : range)
      add(element);
  }

  void addTensor(const onnx::TensorProto &tensor) {
    add(int64_t{tensor.data_type()});
    addAll(tensor.dims());
    try {
      add(static_cast<int64_t>(hashTensorData(tensor, modelPath)));
    } catch (const ModelError &) {
      // The importer reports it, unless the outputs do without the tensor.
      add("unreadable");
    }
  }

  void addAttribute(const onnx::AttributeProto &attribute,
                    const Opsets &opsets) {
    add(attribute.name());
    add(attribute.ref_attr_name());
    add(attribute.i());
    add(attribute.f());
    add(attribute.s());
    addAll(attribute.ints());
    addAll(attribute.floats());
    addAll(attribute.strings());
    if (attribute.has_t())
      addTensor(attribute.t());
    if (attribute.has_g())
      addGraph(attribute.g(), opsets);
  }

  void addNode(const onnx::NodeProto &node, const Opsets &opsets) {
    int64_t version = 0;
    for (const onnx::OperatorSetIdProto &opset : opsets)
      if (getDomain(opset.domain()) == getDomain(node.domain()))
        version = std::max(version, opset.version());
    add("node");
    add(getDomain(node.domain()));
    add(version);
    add(node.op_type());
    add(node.overload());
    add(namesCalls ? node.name() : "");
    addAll(node.input());
    addAll(node.output());
    read.insert_range(node.input());
    for (const auto *attribute : sortByName(node.attribute()))
      addAttribute(*attribute, opsets);
  }

  void addGraph(const onnx::GraphProto &graph, const Opsets &opsets) {
    for (const onnx::NodeProto &node : graph.node())
      addNode(node, opsets);
    // Old files list their initializers among the inputs too.
    llvm::StringSet<> initialized;
    for (const auto *tensor : sortByName(graph.initializer())) {
      initialized.insert(tensor->name());
      if (!read.contains(tensor->name()))
        continue;
      add("initializer");
      add(tensor->name());
      addTensor(*tensor);
    }
    for (const auto *input : sortByName(graph.input())) {
      if (initialized.contains(input->name()))
        continue;
      add("input");
      add(input->name());
      add(int64_t{input->type().tensor_type().elem_type()});
    }
  }

  void addFunction(const onnx::FunctionProto &function) {
    add("function");
    add(getDomain(function.domain()));
    add(function.name());
    add(function.overload());
    addAll(function.input());
    addAll(function.output());
    for (const auto *attribute : sortByName(function.attribute_proto()))
      addAttribute(*attribute, function.opset_import());
    for (const onnx::NodeProto &node : function.node())
      addNode(node, function.opset_import());
  }

  StringRef modelPath;
  /// Inlined tensors are named after the nodes that call their functions.
  bool namesCalls;
  llvm::StringSet<> read;
  std::string text;
};

} // namespace

std::string hashModel(const onnx::ModelProto &model, StringRef modelPath) {
  return ModelHasher(model, modelPath).getHash();
}

} // namespace qopt::onnxio
