// Serializes a graph through protobuf.

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Nibbles.h"
#include "lib/onnx/Graph.h"
#include "lib/onnx/Metadata.h"
#include "lib/onnx/Protos.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

using namespace mlir;
using onnx::AttributeProto;
using onnx::TensorProto;

namespace qopt::onnxio {

/// Runtimes read shapes and scalars only from the model itself.
static constexpr size_t kMinExternalBytes = 1024;
static constexpr uint64_t kExternalAlignment = 64;
/// Leaves room for the nodes.
static constexpr uint64_t kMaxInlineBytes = 2'000'000'000;

/// The oldest that has `opset`, so that the most runtimes load the model.
static int64_t findIrVersion(int64_t opset) {
  return std::clamp<int64_t>(opset - 12, 10, 13);
}

static std::string getBytes(ElementsAttr elements) {
  if (elements.getElementType().isInteger(1)) {
    auto values = cast<DenseElementsAttr>(elements).getValues<bool>();
    return {values.begin(), values.end()};
  }
  ArrayRef<char> raw = qnn::getRawBytes(elements);
  size_t size = qnn::getByteSize(elements.getShapedType());
  std::string bytes;
  bytes.reserve(size);
  // A splat holds one element.
  while (bytes.size() < size)
    bytes.append(raw.data(), raw.size());
  return bytes;
}

static void writeTensor(TensorProto &tensor, ElementsAttr elements,
                        bool isNibbles,
                        const std::optional<ExternalData> &external) {
  ArrayRef<int64_t> shape = elements.getShapedType().getShape();
  tensor.set_data_type(
      static_cast<int>(getDataType(elements.getElementType())));
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  std::string bytes = getBytes(elements);
  if (isNibbles) {
    tensor.set_data_type(elements.getElementType().isUnsignedInteger()
                             ? TensorProto::UINT4
                             : TensorProto::INT4);
    bytes = qnn::packNibbles({bytes.data(), bytes.size()});
  }
  if (!external || bytes.size() < kMinExternalBytes)
    return tensor.set_raw_data(std::move(bytes));

  raw_ostream &os = external->os;
  os.write_zeros(
      llvm::offsetToAlignment(os.tell(), llvm::Align(kExternalAlignment)));
  tensor.set_data_location(TensorProto::EXTERNAL);
  for (auto [key, value] :
       {std::pair("location", external->location.str()),
        std::pair("offset", std::to_string(os.tell())),
        std::pair("length", std::to_string(bytes.size()))}) {
    onnx::StringStringEntryProto *entry = tensor.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  }
  os << bytes;
}

bool canWriteAttribute(NamedAttribute attribute) {
  if (auto list = dyn_cast<ArrayAttr>(attribute.getValue()))
    return llvm::all_of(list, llvm::IsaPred<StringAttr>);
  return isa<IntegerAttr, FloatAttr, StringAttr, DenseF32ArrayAttr,
             DenseI64ArrayAttr>(attribute.getValue());
}

int64_t findLeastOpset(StringRef opType, int64_t opset) {
  auto find = [&](int64_t version) {
    return onnx::OpSchemaRegistry::Schema(opType.str(),
                                          static_cast<int>(version));
  };
  const onnx::OpSchema *own = find(opset);
  return own && !find(kBaseOpset) ? own->SinceVersion() : kBaseOpset;
}

static void writeAttribute(AttributeProto &proto, NamedAttribute attribute) {
  proto.set_name(attribute.getName().str());
  proto.set_type(llvm::TypeSwitch<Attribute, AttributeProto::AttributeType>(
                     attribute.getValue())
                     .Case([&](IntegerAttr value) {
                       proto.set_i(value.getInt());
                       return AttributeProto::INT;
                     })
                     .Case([&](FloatAttr value) {
                       proto.set_f(value.getValue().convertToFloat());
                       return AttributeProto::FLOAT;
                     })
                     .Case([&](StringAttr value) {
                       proto.set_s(value.str());
                       return AttributeProto::STRING;
                     })
                     .Case([&](ArrayAttr values) {
                       for (StringRef text :
                            values.getAsValueRange<StringAttr>())
                         proto.add_strings(text.str());
                       return AttributeProto::STRINGS;
                     })
                     .Case([&](DenseF32ArrayAttr values) {
                       proto.mutable_floats()->Add(values.asArrayRef().begin(),
                                                   values.asArrayRef().end());
                       return AttributeProto::FLOATS;
                     })
                     .Case([&](DenseI64ArrayAttr values) {
                       proto.mutable_ints()->Add(values.asArrayRef().begin(),
                                                 values.asArrayRef().end());
                       return AttributeProto::INTS;
                     }));
}

static void writePort(onnx::ValueInfoProto &proto, const Port &port) {
  proto.set_name(port.name);
  auto *type = proto.mutable_type()->mutable_tensor_type();
  type->set_elem_type(static_cast<int>(getDataType(port.elementType)));
  onnx::TensorShapeProto *shape = type->mutable_shape();
  for (auto [axis, size] :
       llvm::enumerate(port.shape.value_or(SmallVector<int64_t>()))) {
    auto *dim = shape->add_dim();
    if (!ShapedType::isDynamic(size))
      dim->set_dim_value(size);
    else if (axis < port.dimNames.size() && !port.dimNames[axis].empty())
      dim->set_dim_param(port.dimNames[axis]);
  }
}

/// Adds all that its nodes read to `read`, and their domains to `domains`.
static void writeNodes(onnx::GraphProto &proto, const Graph &graph,
                       StringRef name, llvm::SetVector<StringRef> &read,
                       llvm::SetVector<StringRef> &domains) {
  proto.set_name(name.str());
  for (const Port &input : graph.inputs)
    writePort(*proto.add_input(), input);
  for (const Port &output : graph.outputs)
    writePort(*proto.add_output(), output);
  for (const Node &node : graph.nodes) {
    onnx::NodeProto &nodeProto = *proto.add_node();
    auto [domain, opType] = StringRef(node.opType).rsplit('.');
    nodeProto.set_name(node.name);
    nodeProto.set_op_type(opType.empty() ? node.opType : opType.str());
    if (!opType.empty() && opType != kMisplacedOperator) {
      nodeProto.set_domain(domain.str());
      domains.insert(domain);
    }
    nodeProto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
    nodeProto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
    for (NamedAttribute attribute : node.attributes)
      writeAttribute(*nodeProto.add_attribute(), attribute);
    read.insert_range(node.inputs);
    for (const auto &[key, body] : node.graphs) {
      AttributeProto &attribute = *nodeProto.add_attribute();
      attribute.set_name(key);
      attribute.set_type(AttributeProto::GRAPH);
      writeNodes(*attribute.mutable_g(), *body, key, read, domains);
    }
  }
}

bool needsExternalData(const Graph &graph) {
  uint64_t bytes = 0;
  for (const auto &entry : graph.constants)
    bytes += qnn::getByteSize(entry.getValue().getShapedType());
  return bytes > kMaxInlineBytes;
}

llvm::Error writeGraph(const Graph &graph, raw_ostream &os,
                       std::optional<ExternalData> external) {
  onnx::ModelProto model;
  model.set_ir_version(findIrVersion(graph.opset));
  model.set_producer_name("qopt");
  model.add_opset_import()->set_version(graph.opset);
  if (graph.metadata)
    writeMetadata(model, graph.metadata);
  onnx::GraphProto &proto = *model.mutable_graph();
  llvm::SetVector<StringRef> read, domains;
  writeNodes(proto, graph, "main", read, domains);
  for (StringRef domain : domains) {
    onnx::OperatorSetIdProto &opset = *model.add_opset_import();
    opset.set_domain(domain.str());
    opset.set_version(1);
  }
  for (StringRef name : read) {
    ElementsAttr elements = graph.constants.lookup(name);
    if (!elements)
      continue;
    TensorProto &tensor = *proto.add_initializer();
    tensor.set_name(name.str());
    writeTensor(tensor, elements, graph.nibbles.contains(name), external);
  }
  if (model.ByteSizeLong() > INT_MAX)
    return llvm::createStringError(
        "the model exceeds 2 GB, and needs external data");
  os << model.SerializeAsString();
  return llvm::Error::success();
}

} // namespace qopt::onnxio
