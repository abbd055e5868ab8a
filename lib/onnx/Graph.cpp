// Takes a model file through libonnx: inliner, checker and version converter.

#include "lib/onnx/Graph.h"

#include "dialects/qnn/Limits.h"
#include "lib/onnx/Cuts.h"
#include "lib/onnx/Functions.h"
#include "lib/onnx/Metadata.h"
#include "lib/onnx/ModelHash.h"
#include "lib/onnx/NodeReader.h"
#include "lib/onnx/Protos.h"
#include "lib/onnx/Tensors.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx/checker.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

// Its header defines every adapter inline, and is slow to compile.
namespace onnx::version_conversion {
// NOLINTNEXTLINE(readability-identifier-naming)
ModelProto ConvertVersion(const ModelProto &model, int opset);
} // namespace onnx::version_conversion

using namespace mlir;
using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::ModelProto;
using onnx::NodeProto;
using onnx::TensorProto;
using onnx::ValueInfoProto;

namespace qopt::onnxio {

static constexpr int kOldestOpset = 7;

/// A libonnx message without its source position, and in lower case.
static std::string getCause(StringRef message) {
  if (message.contains("Assertion `") && message.contains("` failed: "))
    message = message.split("` failed: ").second;
  message = message.trim().rtrim('.');
  // An operator's name keeps its case.
  if (llvm::count_if(message.split(' ').first, llvm::isUpper) > 1)
    return message.str();
  return message.take_front().lower() + message.substr(1).str();
}

namespace {
struct FileStream final : google::protobuf::io::CopyingInputStream {
  FileStream(StringRef bytes, function_ref<void()> dropPages)
      : rest(bytes), dropPages(dropPages) {}

  int Read(void *buffer, int size) override {
    StringRef part = rest.take_front(size);
    llvm::copy(part, static_cast<char *>(buffer));
    rest = rest.substr(size);
    if (dropPages)
      dropPages();
    return static_cast<int>(part.size());
  }

  StringRef rest;
  function_ref<void()> dropPages;
};
} // namespace

static ModelProto parse(StringRef bytes, function_ref<void()> dropPages) {
  constexpr int kBlockBytes = 1 << 22;
  if (bytes.empty())
    throw ModelError("the file is empty");
  if (bytes.size() > INT_MAX)
    throw ModelError(
        "the file exceeds 2 GB; save the model with external data");
  ModelProto model;
  FileStream file(bytes, dropPages);
  google::protobuf::io::CopyingInputStreamAdaptor stream(&file, kBlockBytes);
  if (!model.ParseFromZeroCopyStream(&stream) || !model.has_graph() ||
      model.opset_import().empty())
    throw ModelError("the file is truncated or is not an ONNX model");
  if (model.graph().output().empty())
    throw ModelError("the model has no outputs");
  return model;
}

/// Imports only the domains of supported operators, and returns the version of
/// the standard one.
static int64_t settleOpsets(ModelProto &model) {
  auto standard = llvm::find_if(model.opset_import(), [](const auto &opset) {
    return isStandardDomain(opset.domain());
  });
  if (standard == model.opset_import().end())
    throw ModelError("the model does not import the standard ONNX opset");
  int64_t version = standard->version();
  auto isCurrent = [&](const NodeProto &node) {
    const auto *schema =
        onnx::OpSchemaRegistry::Schema(node.op_type(), kOldestOpset);
    return schema && schema->SinceVersion() <= version;
  };
  if (version < kOldestOpset && !llvm::all_of(model.graph().node(), isCurrent))
    throw ModelError("the model has opset " + Twine(version) + ", but " +
                     Twine(kOldestOpset) + " or later is needed");
  if (version > INT_MAX)
    throw ModelError("the model has the invalid opset " + Twine(version));
  model.clear_opset_import();
  model.add_opset_import()->set_version(
      std::max<int64_t>(version, kOldestOpset));
  auto *microsoft = model.add_opset_import();
  microsoft->set_domain("com.microsoft");
  microsoft->set_version(1);
  return version;
}

namespace {
/// Counts the nodes that inlining would give, without doing it.
class NodeCounter {
public:
  explicit NodeCounter(const ModelProto &model) {
    for (const onnx::FunctionProto &function : model.functions())
      callees[{function.domain(), function.name(), function.overload()}].body =
          &function;
  }

  int64_t count(const google::protobuf::RepeatedPtrField<NodeProto> &nodes,
                int depth = 0) {
    if (depth > qnn::kMaxNesting)
      throw ModelError("the model's functions form a cycle, or nest deeper "
                       "than the limit of " +
                       Twine(qnn::kMaxNesting));
    int64_t total = 0;
    for (const NodeProto &node : nodes) {
      total += 1 + countCallee(node, depth + 1);
      for (const AttributeProto &attribute : node.attribute()) {
        total += attribute.has_g() ? count(attribute.g().node(), depth + 1) : 0;
        for (const GraphProto &graph : attribute.graphs())
          total += count(graph.node(), depth + 1);
      }
      if (total > qnn::kMaxNodes)
        throw ModelError("the model has more nodes than the limit of " +
                         Twine(qnn::kMaxNodes));
    }
    return total;
  }

private:
  int64_t countCallee(const NodeProto &node, int depth) {
    auto found = callees.find({node.domain(), node.op_type(), node.overload()});
    if (found == callees.end())
      return 0;
    Callee &callee = found->second;
    // A call from further down may pass the limit, so it is counted again.
    if (depth > callee.deepestCall) {
      callee.numNodes = count(callee.body->node(), depth);
      callee.deepestCall = depth;
    }
    return callee.numNodes;
  }

  struct Callee {
    const onnx::FunctionProto *body = nullptr;
    int64_t numNodes = 0;
    int deepestCall = 0;
  };
  std::map<std::array<StringRef, 3>, Callee> callees;
};
} // namespace

/// Some exporters keep all their weights in Constant nodes.
static void turnConstantsIntoInitializers(GraphProto &graph) {
  auto holdsTensor = [](const NodeProto &node) {
    return node.op_type() == "Constant" && node.output_size() == 1 &&
           node.attribute_size() == 1 && node.attribute(0).has_t();
  };
  for (NodeProto &node : *graph.mutable_node()) {
    if (!holdsTensor(node))
      continue;
    TensorProto *tensor = graph.add_initializer();
    tensor->Swap(node.mutable_attribute(0)->mutable_t());
    tensor->set_name(node.output(0));
  }
  eraseIf(graph.mutable_node(), holdsTensor);
}

static void check(ModelProto &model) {
  // The checker insists on a few things that runtimes do without.
  model.set_ir_version(onnx::IR_VERSION);
  model.clear_metadata_props();
  model.mutable_graph()->set_name("main");
  auto declare = [](ValueInfoProto &value) {
    auto *type = value.mutable_type()->mutable_tensor_type();
    type->set_elem_type(type->elem_type());
    type->mutable_shape();
  };
  std::vector<ValueInfoProto *> shapeless;
  for (ValueInfoProto &input : *model.mutable_graph()->mutable_input())
    if (!input.type().tensor_type().has_shape())
      shapeless.push_back(&input);
  llvm::for_each(*model.mutable_graph()->mutable_input(), declare);
  llvm::for_each(*model.mutable_graph()->mutable_output(), declare);
  try {
    onnx::checker::check_model(model);
  } catch (const onnx::checker::ValidationError &error) {
    auto [cause, where] =
        StringRef(error.what())
            .split("==> Context: Bad node spec for node. Name: ");
    auto [name, opType] = where.rsplit(" OpType: ");
    throw ModelError(
        (where.empty() ? "the model" : describeNode(name, opType)) +
        " is invalid: " + getCause(cause));
  }
  // Shape inference would take these for scalars.
  for (ValueInfoProto *input : shapeless)
    input->mutable_type()->mutable_tensor_type()->clear_shape();
}

/// Leaves only those of the inputs, as the others may be wrong.
static void clearDeclaredTypes(GraphProto &graph) {
  graph.clear_value_info();
  for (ValueInfoProto &output : *graph.mutable_output())
    output.clear_type();
}

/// The importer holds all floats as f32, so it cannot see that a CastLike has
/// to round. Those become a Cast.
static void resolveNarrowingCasts(ModelProto &model) {
  GraphProto &graph = *model.mutable_graph();
  auto isCastLike = [](const NodeProto &node) {
    return node.op_type() == "CastLike";
  };
  if (llvm::none_of(graph.node(), isCastLike))
    return;
  clearDeclaredTypes(graph);
  onnx::shape_inference::InferShapes(model);
  llvm::StringMap<int> types;
  for (const auto *list :
       {&graph.input(), &graph.value_info(), &graph.output()})
    for (const ValueInfoProto &value : *list)
      if (int type = value.type().tensor_type().elem_type())
        types[value.name()] = type;
  for (NodeProto &node :
       llvm::make_filter_range(*graph.mutable_node(), isCastLike)) {
    int type = types.lookup(node.input(1));
    if ((type != TensorProto::FLOAT16 && type != TensorProto::BFLOAT16) ||
        type == types.lookup(node.input(0)))
      continue;
    node.set_op_type("Cast");
    node.mutable_input()->RemoveLast();
    AttributeProto *to = node.add_attribute();
    to->set_name("to");
    to->set_type(AttributeProto::INT);
    to->set_i(type);
  }
}

static ModelProto convertToBaseOpset(ModelProto model) {
  // The converter drops the batch axis that Scan had then.
  if (model.opset_import(0).version() < 9)
    for (const NodeProto &node : model.graph().node())
      if (node.op_type() == "Scan")
        throw ModelError(describeNode(node.name(), node.op_type()) +
                         " needs opset 9 or later");
  // The conversion of Softmax goes by ranks: inferred ones, not declared ones.
  clearDeclaredTypes(*model.mutable_graph());
  if (model.opset_import(0).version() < 13)
    onnx::shape_inference::InferShapes(model);
  try {
    return onnx::version_conversion::ConvertVersion(model, kBaseOpset);
  } catch (const std::exception &error) {
    // It does not say which node failed: find the first that does.
    auto converts = [&](int last) {
      ModelProto prefix = model;
      prefix.mutable_graph()->clear_output();
      auto *nodes = prefix.mutable_graph()->mutable_node();
      nodes->erase(nodes->begin() + last + 1, nodes->end());
      try {
        onnx::version_conversion::ConvertVersion(prefix, kBaseOpset);
        return true;
      } catch (const std::exception &) {
        return false;
      }
    };
    auto indices = llvm::to_vector(llvm::seq(model.graph().node_size()));
    const int *culprit = llvm::partition_point(indices, converts);
    if (culprit == indices.end())
      throw;
    const NodeProto &node = model.graph().node(*culprit);
    throw ModelError(describeNode(node.name(), node.op_type()) +
                     " cannot be converted from opset " +
                     Twine(model.opset_import(0).version()) + ": " +
                     getCause(error.what()));
  }
}

namespace {
class GraphReader {
public:
  GraphReader(StringRef modelPath, MLIRContext *context)
      : modelPath(modelPath), context(context) {}

  Graph read(ModelProto model, ArrayRef<std::string> inputs,
             ArrayRef<std::string> outputs,
             function_ref<bool(StringRef)> isSupported);

private:
  void detachInitializers(GraphProto &proto, const llvm::StringSet<> &live);
  ModelProto convertKeepingNames(ModelProto model);

  StringRef modelPath;
  MLIRContext *context;
  Graph graph;
  NodeReader reader{modelPath, context, graph.nibbles};
};
} // namespace

static bool castsToFloat(const NodeProto &node) {
  return node.op_type() == "Cast" &&
         llvm::any_of(node.attribute(), [](const AttributeProto &attribute) {
           return attribute.name() == "to" &&
                  attribute.i() == TensorProto::FLOAT;
         });
}

/// Moves the data out, one tensor at a time, since the converter would copy it.
/// libonnx sees an input in each one's place.
void GraphReader::detachInitializers(GraphProto &proto,
                                     const llvm::StringSet<> &live) {
  google::protobuf::RepeatedPtrField<TensorProto> initializers;
  initializers.Swap(proto.mutable_initializer());
  llvm::StringSet<> usedUncast;
  for (NodeProto &node : *proto.mutable_node())
    if (!castsToFloat(node))
      walkReads(node, [&](StringRef name) { usedUncast.insert(name); });
  for (const ValueInfoProto &output : proto.output())
    usedUncast.insert(output.name());
  for (TensorProto &slot : initializers) {
    TensorProto tensor = std::move(slot);
    if (!live.contains(tensor.name()))
      continue;
    ElementsAttr elements =
        readTensor(tensor, modelPath, context,
                   usedUncast.contains(tensor.name()) ? Narrowing::Saturates
                                                      : Narrowing::Rounds);
    graph.constants[tensor.name()] = elements;
    if (getNibbleHolder(tensor.data_type(), context))
      graph.nibbles.insert(tensor.name());
    // Shape inference needs the values of shapes.
    if (tensor.data_type() == TensorProto::INT64 &&
        tensor.data_location() != TensorProto::EXTERNAL &&
        isa<DenseElementsAttr>(elements)) {
      *proto.add_initializer() = std::move(tensor);
      continue;
    }
    ValueInfoProto *input = proto.add_input();
    input->set_name(tensor.name());
    auto *type = input->mutable_type()->mutable_tensor_type();
    type->set_elem_type(tensor.data_type());
    onnx::TensorShapeProto *shape = type->mutable_shape();
    for (int64_t size : tensor.dims())
      shape->add_dim()->set_dim_value(size);
  }
}

/// The converter replaces an Upsample, and follows a Softmax, with a node that
/// has no name. It keeps the name of a replaced tensor only for an output.
ModelProto GraphReader::convertKeepingNames(ModelProto model) {
  llvm::StringSet<> outputs;
  for (const Port &output : graph.outputs)
    outputs.insert(output.name);
  llvm::StringMap<std::string> producers;
  for (const NodeProto &node : model.graph().node()) {
    for (const std::string &output : node.output())
      producers[output] = node.name();
    if (node.op_type() == "Upsample" && !outputs.contains(node.output(0)))
      model.mutable_graph()->add_output()->set_name(node.output(0));
  }
  model = convertToBaseOpset(std::move(model));
  for (NodeProto &node : *model.mutable_graph()->mutable_node()) {
    auto producer = producers.find(getName(node));
    if (!node.name().empty() || producer == producers.end())
      continue;
    node.set_name(producer->second);
    graph.movedTensors.insert(producer->first());
  }
  return model;
}

static void settleNode(NodeProto &node) {
  node.set_name(getName(node));
  if (isStandardDomain(node.domain()))
    node.set_domain(node.op_type() == kMisplacedOperator ? "com.microsoft"
                                                         : "");
}

Graph GraphReader::read(ModelProto model, ArrayRef<std::string> inputs,
                        ArrayRef<std::string> outputs,
                        function_ref<bool(StringRef)> isSupported) {
  graph.metadata = readMetadata(model, context);
  NodeCounter(model).count(model.graph().node());
  mergeOpsetImports(model);
  graph.hash = hashModel(model, modelPath);
  if (!model.functions().empty()) {
    onnx::checker::check_function_call_cycles(model);
    graph.aliases = inlineFunctions(model, outputs);
  }
  GraphProto &proto = *model.mutable_graph();
  for (NodeProto &node : *proto.mutable_node())
    walkNodes(node, settleNode);
  if (!inputs.empty())
    addInputs(model, inputs);
  if (!outputs.empty())
    replaceOutputs(proto, outputs);
  llvm::StringSet<> live = removeDeadNodes(proto);
  rejectUnsupported(proto, isSupported);
  graph.opset = settleOpsets(model);
  if (!proto.sparse_initializer().empty())
    throw ModelError("sparse initializers are not supported");

  llvm::StringSet<> initialized;
  for (const TensorProto &tensor : proto.initializer())
    initialized.insert(tensor.name());
  eraseIf(proto.mutable_input(), [&](const ValueInfoProto &input) {
    return initialized.contains(input.name()) ||
           (!(inputs.empty() && outputs.empty()) &&
            !live.contains(input.name()));
  });
  for (const ValueInfoProto &input : proto.input())
    graph.inputs.push_back(reader.readPort(input, /*isInput=*/true));
  for (const ValueInfoProto &output : proto.output())
    graph.outputs.push_back(reader.readPort(output, /*isInput=*/false));
  for (NodeProto &outer : *proto.mutable_node()) {
    graph.sourceTensors.insert_range(outer.output());
    walkNodes(outer, [&](NodeProto &node) {
      // ONNX Runtime had this in the standard domain before ONNX did.
      if (node.op_type() == "LayerNormalization" && graph.opset < 17)
        node.set_domain("com.microsoft");
    });
  }

  turnConstantsIntoInitializers(proto);
  detachInitializers(proto, live);
  check(model);
  resolveNarrowingCasts(model);
  if (graph.opset < kBaseOpset)
    model = convertKeepingNames(std::move(model));

  // Conversion turns some attributes into initializers.
  for (const TensorProto &tensor : model.graph().initializer())
    graph.constants[tensor.name()] = readTensor(tensor, modelPath, context);
  for (const NodeProto &node : model.graph().node())
    graph.nodes.push_back(reader.readNode(node));
  // It also puts nodes with made-up names before the ones that they serve.
  for (int i = model.graph().node_size() - 2; i >= 0; --i)
    if (model.graph().node(i).name().empty() &&
        !graph.sourceTensors.contains(graph.nodes[i].name))
      graph.nodes[i].name = graph.nodes[i + 1].name;
  return std::move(graph);
}

void forEachRead(Node &node, function_ref<void(std::string &)> visit) {
  llvm::for_each(node.inputs, visit);
  for (auto &graph : llvm::make_second_range(node.graphs)) {
    for (Node &inner : graph->nodes)
      forEachRead(inner, visit);
    for (Port &output : graph->outputs)
      visit(output.name);
  }
}

llvm::Expected<Graph> readGraph(llvm::MemoryBufferRef file,
                                MLIRContext *context,
                                ArrayRef<std::string> inputs,
                                ArrayRef<std::string> outputs,
                                function_ref<bool(StringRef)> isSupported,
                                function_ref<void()> dropPages) {
  try {
    return GraphReader(file.getBufferIdentifier(), context)
        .read(parse(file.getBuffer(), dropPages), inputs, outputs, isSupported);
  } catch (const ModelError &error) {
    return llvm::createStringError(Twine(error.what()));
  } catch (const std::exception &error) {
    return llvm::createStringError("the model is invalid: " +
                                   getCause(error.what()));
  }
}

} // namespace qopt::onnxio
