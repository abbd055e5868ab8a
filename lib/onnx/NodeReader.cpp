#include "lib/onnx/NodeReader.h"

#include "lib/onnx/Protos.h"
#include "lib/onnx/Tensors.h"

#include "mlir/IR/Builders.h"

#include <onnx/defs/function.h>
#include <onnx/defs/schema.h>

using namespace mlir;
using onnx::AttributeProto;
using onnx::NodeProto;
using onnx::ValueInfoProto;

namespace qopt::onnxio {

Port NodeReader::readPort(const ValueInfoProto &value, bool isInput) const {
  std::string label = (isInput ? "input '" : "output '") + value.name() + "'";
  if (value.has_type() && !value.type().has_tensor_type())
    throw ModelError(label + " is not a tensor");
  const auto &type = value.type().tensor_type();
  Port port{value.name(), getElementType(type.elem_type(), context), {}, {}};
  for (const auto &dim : type.shape().dim())
    port.dimNames.push_back(dim.dim_param());
  if (port.elementType ? port.elementType.isBF16()
                       : isInput || type.elem_type())
    throw ModelError(label + " has the unsupported type " +
                     getDataTypeName(type.elem_type()));
  if (type.has_shape())
    port.shape = llvm::map_to_vector(type.shape().dim(), [](const auto &dim) {
      return dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value()
                                                         : ShapedType::kDynamic;
    });
  return port;
}

Attribute NodeReader::readAttribute(const AttributeProto &attribute) const {
  Builder builder(context);
  switch (attribute.type()) {
  case AttributeProto::INT:
    return builder.getI64IntegerAttr(attribute.i());
  case AttributeProto::FLOAT:
    return builder.getF32FloatAttr(attribute.f());
  case AttributeProto::STRING:
    return builder.getStringAttr(attribute.s());
  case AttributeProto::INTS:
    return builder.getDenseI64ArrayAttr(llvm::to_vector(attribute.ints()));
  case AttributeProto::FLOATS:
    return builder.getDenseF32ArrayAttr(llvm::to_vector(attribute.floats()));
  case AttributeProto::STRINGS:
    return builder.getStrArrayAttr(
        llvm::to_vector_of<StringRef>(attribute.strings()));
  case AttributeProto::TENSOR:
    return readTensor(attribute.t(), modelPath, context);
  default:
    return builder.getUnitAttr();
  }
}

DictionaryAttr addDefaultAttributes(const Node &node, int64_t opset) {
  MLIRContext *context = node.attributes.getContext();
  const onnx::OpSchema *schema =
      onnx::OpSchemaRegistry::Schema(node.opType, static_cast<int>(opset));
  if (!schema)
    return node.attributes;
  llvm::StringSet<> nibbles;
  NodeReader reader{"", context, nibbles};
  NamedAttrList all(node.attributes);
  for (const auto &[name, attribute] : schema->attributes())
    if (attribute.default_value.has_type() && !all.get(name))
      all.set(name, reader.readAttribute(attribute.default_value));
  return all.getDictionary(context);
}

bool NodeReader::followNibbles(const NodeProto &node) {
  auto isNibbles = [&](StringRef name) { return nibbles.contains(name); };
  auto makesNibbles = [&](const AttributeProto &attribute) {
    return getNibbleHolder(attribute.name() == "output_dtype"
                               ? attribute.i()
                               : attribute.t().data_type(),
                           context);
  };
  if (llvm::none_of(node.input(), isNibbles) &&
      llvm::none_of(node.attribute(), makesNibbles))
    return false;
  if (node.op_type() == "CastLike" && isNibbles(node.input(1)))
    throw ModelError(describeNode(getName(node), node.op_type()) +
                     " casts to a 4-bit type, which is not supported");
  if (!llvm::is_contained<StringRef>({"Cast", "CastLike", "DequantizeLinear",
                                      "GatherBlockQuantized", "Shape", "Size"},
                                     node.op_type()))
    nibbles.insert(node.output(0));
  return true;
}

Node NodeReader::readNode(const NodeProto &node) {
  NamedAttrList attributes;
  for (const AttributeProto &attribute : node.attribute())
    attributes.set(attribute.name(), readAttribute(attribute));
  Node read{getName(node),
            getOpType(node),
            {node.input().begin(), node.input().end()},
            {node.output().begin(), node.output().end()},
            attributes.getDictionary(context),
            followNibbles(node)};
  for (const AttributeProto &attribute : node.attribute())
    if (attribute.has_g())
      read.graphs[attribute.name()] =
          std::make_shared<Graph>(readBody(attribute.g()));
  if (const auto *schema = onnx::OpSchemaRegistry::Schema(read.opType);
      schema &&
      (schema->HasFunction() || schema->HasContextDependentFunction()))
    read.proto = std::make_shared<NodeProto>(node);
  return read;
}

Graph NodeReader::readBody(const onnx::GraphProto &proto) {
  Graph body;
  for (const onnx::TensorProto &tensor : proto.initializer()) {
    body.constants[tensor.name()] = readTensor(tensor, modelPath, context);
    if (getNibbleHolder(tensor.data_type(), context))
      nibbles.insert(tensor.name());
  }
  // Their types follow from the node.
  for (const ValueInfoProto &input : proto.input())
    if (!body.constants.contains(input.name()))
      body.inputs.push_back(readPort(input, /*isInput=*/false));
  for (const ValueInfoProto &output : proto.output())
    body.outputs.push_back(readPort(output, /*isInput=*/false));
  for (const NodeProto &node : proto.node()) {
    body.nodes.push_back(readNode(node));
    body.sourceTensors.insert_range(node.output());
  }
  return body;
}

static onnx::TypeProto describeType(Type type) {
  onnx::TypeProto proto;
  if (!type)
    return proto;
  auto tensor = cast<RankedTensorType>(type);
  proto.mutable_tensor_type()->set_elem_type(
      static_cast<int>(getDataType(tensor.getElementType())));
  onnx::TensorShapeProto *shape = proto.mutable_tensor_type()->mutable_shape();
  for (int64_t size : tensor.getShape())
    if (auto *dim = shape->add_dim(); !ShapedType::isDynamic(size))
      dim->set_dim_value(size);
  return proto;
}

static Graph readFunctionBody(const Node &node, int version,
                              ArrayRef<Type> types) {
  const onnx::OpSchema *schema =
      onnx::OpSchemaRegistry::Schema(node.opType, version);
  if (!node.proto || !schema)
    throw ModelError("its opset has no body for it");
  onnx::FunctionProto function;
  std::vector<onnx::TypeProto> described;
  llvm::transform(types, std::back_inserter(described), describeType);
  if (const onnx::FunctionProto *fixed = schema->GetFunction(version))
    function = *fixed;
  else if (!schema->BuildContextDependentFunction(
               onnx::FunctionBodyBuildContextImpl(*node.proto, described),
               function, version))
    throw ModelError("its attributes or its inputs do not go together");
  // The expansion finds the defaults of attributes by this import.
  function.clear_opset_import();
  function.add_opset_import()->set_version(version);
  onnx::GraphProto proto;
  onnx::FunctionExpandHelper(*node.proto, function, proto, node.name);
  for (const std::string &output : node.outputs)
    proto.add_output()->set_name(output);
  for (NodeProto &inner : *proto.mutable_node())
    inner.set_name(node.name);
  llvm::StringSet<> nibbles;
  Graph body =
      NodeReader{"", node.attributes.getContext(), nibbles}.readBody(proto);
  body.sourceTensors.clear();
  return body;
}

llvm::Expected<Graph> expandNode(const Node &node, int64_t opset,
                                 ArrayRef<Type> types) {
  try {
    return readFunctionBody(
        node, static_cast<int>(std::max<int64_t>(opset, kBaseOpset)), types);
  } catch (const std::exception &error) {
    return llvm::createStringError(Twine(error.what()));
  }
}

} // namespace qopt::onnxio
