#include "lib/onnx/GraphBuilder.h"

#include "dialects/qnn/Nibbles.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace qopt::onnxio {

using qnn::QuantParams;
using Name = GraphBuilder::Name;

Type getPlainType(Type type) {
  if (!qnn::isQuantized(type))
    return getElementTypeOrSelf(type);
  return IntegerType::get(
      type.getContext(), qnn::getStorageType(type).getIntOrFloatBitWidth(),
      qnn::isUnsigned(type) ? IntegerType::Unsigned : IntegerType::Signless);
}

Port describePort(StringRef name, Type type, ArrayAttr dimNames) {
  Port port{name.str(),
            getPlainType(type),
            SmallVector<int64_t>(cast<ShapedType>(type).getShape()),
            {}};
  if (dimNames)
    for (StringRef dim : dimNames.getAsValueRange<StringAttr>())
      port.dimNames.push_back(dim.str());
  return port;
}

bool hasReadableBytes(Value value) {
  return qnn::isQuantized(value.getType()) && !QuantParams::of(value).isSigned;
}

/// The zero points have the same type in ONNX, so they must fit too.
static bool isNibbleConstant(Value value) {
  ElementsAttr elements = qnn::getConstant(value);
  if (!elements || !qnn::fitsNibbles(elements, value.getType()))
    return false;
  QuantParams params = QuantParams::of(value);
  return llvm::all_of(params.zeroPoints, [&](int64_t point) {
    return params.isSigned ? llvm::isInt<4>(point) : llvm::isUInt<4>(point);
  });
}

Name GraphBuilder::makeName(const Twine &wanted) {
  Name base = wanted.str(), name = base;
  while (!taken.try_emplace(name).second)
    name = base + "_" + std::to_string(++taken[base]);
  return name;
}

Name GraphBuilder::addNode(StringRef opType, ArrayRef<Name> inputs,
                           ArrayRef<NamedAttribute> attributes,
                           StringRef suffix) {
  while (!inputs.empty() && inputs.back().empty())
    inputs = inputs.drop_back();
  Name output =
      makeName(stem + (suffix.empty() ? "_" + opType.lower() : suffix.str()));
  graph.nodes.push_back({output,
                         opType.str(),
                         inputs,
                         {output},
                         attrs.getDictionaryAttr(attributes)});
  return output;
}

Name GraphBuilder::addOutput(StringRef wanted) {
  return graph.nodes.back().outputs.emplace_back(makeName(wanted));
}

Name GraphBuilder::addOwnConstant(ElementsAttr elements, StringRef suffix) {
  Name name = makeName(stem + suffix);
  graph.constants[name] = elements;
  return name;
}

Name GraphBuilder::addConstant(ElementsAttr elements, StringRef suffix) {
  Name &name = constantNames[elements];
  if (name.empty())
    name = addOwnConstant(elements, suffix);
  return name;
}

Name GraphBuilder::addNibbles(ElementsAttr elements, StringRef suffix) {
  Name &name = nibbleNames[elements];
  if (name.empty()) {
    name = makeName(stem + suffix);
    graph.constants[name] = elements;
    graph.nibbles.insert(name);
  }
  return name;
}

Name GraphBuilder::addIntegers(ArrayRef<int64_t> values) {
  auto type = RankedTensorType::get(static_cast<int64_t>(values.size()),
                                    attrs.getI64Type());
  return addConstant(DenseElementsAttr::get(type, values));
}

Name GraphBuilder::addScalar(double value, Type type) {
  auto tensor = RankedTensorType::get({}, type);
  if (isa<FloatType>(type))
    return addConstant(
        DenseElementsAttr::get(tensor, attrs.getFloatAttr(type, value)));
  llvm::APSInt integer(type.getIntOrFloatBitWidth(),
                       type.isUnsignedInteger() || type.isInteger(1));
  bool isExact = false;
  APFloat(value).convertToInteger(integer, APFloat::rmTowardZero, &isExact);
  return addConstant(DenseElementsAttr::get(tensor, ArrayRef<APInt>(integer)));
}

Name GraphBuilder::addChannelValues(ArrayRef<float> values,
                                    std::optional<int64_t> axis, int64_t rank) {
  qnn::Shape shape(rank - axis.value_or(rank), 1);
  if (axis)
    shape[0] = static_cast<int64_t>(values.size());
  return addConstant(DenseElementsAttr::get(
      RankedTensorType::get(shape, attrs.getF32Type()), values));
}

Name GraphBuilder::addCast(const Name &input, Type type) {
  return addNode(
      "Cast", input,
      attrs.getNamedAttr("to", attrs.getI64IntegerAttr(getDataType(type))));
}

Name GraphBuilder::convert(StringRef opType, const Name &input,
                           const QuantParams &params, StringRef suffix) {
  qnn::Shape shape;
  NamedAttrList attributes;
  if (params.axis) {
    shape.push_back(static_cast<int64_t>(params.getNumChannels()));
    attributes.set("axis", attrs.getI64IntegerAttr(*params.axis));
  }
  Type storage = getPlainType(params.toType(attrs.getContext()));
  auto zeroPoints = llvm::map_to_vector(params.zeroPoints, [&](int64_t point) {
    return APInt(storage.getIntOrFloatBitWidth(), point, params.isSigned);
  });
  Name scale = addConstant(
      DenseElementsAttr::get(
          RankedTensorType::get(shape, attrs.getF32Type()),
          ArrayRef<float>(llvm::to_vector_of<float>(params.scales))),
      "_scale");
  auto points =
      DenseElementsAttr::get(RankedTensorType::get(shape, storage), zeroPoints);
  Name zeroPoint;
  if (graph.nibbles.contains(input))
    zeroPoint = addNibbles(points, "_zero_point");
  // ONNX Runtime may rewrite those of int8 weights, once for each layer.
  else if (graph.constants.contains(input) && storage.isSignlessInteger(8))
    zeroPoint = addOwnConstant(points, "_zero_point");
  else
    zeroPoint = addConstant(points, "_zero_point");
  hasConverted = true;
  return addNode(opType, {input, scale, zeroPoint}, attributes, suffix);
}

Name GraphBuilder::quantize(const Name &real, const QuantParams &params) {
  Type storage = getPlainType(params.toType(attrs.getContext()));
  auto min = static_cast<double>(params.min),
       max = static_cast<double>(params.max);
  if (qnn::getStorageLimits(storage) == std::pair(min, max))
    return convert("QuantizeLinear", real, params, "_quantized");
  // ONNX Runtime cannot clip 16-bit integers, nor TensorRT any.
  if ((params.width > 8 || traits.isSymmetric) && !params.axis) {
    auto bound = [&](double stored) {
      return addScalar((stored - static_cast<double>(params.getZeroPoint())) *
                           params.getScale(),
                       attrs.getF32Type());
    };
    Name clipped =
        addNode("Clip", {real, bound(min), bound(max)}, {}, "_clipped");
    return convert("QuantizeLinear", clipped, params, "_quantized");
  }
  Name stored = convert("QuantizeLinear", real, params, "_quantized");
  return addNode("Clip",
                 {stored, addScalar(min, storage), addScalar(max, storage)}, {},
                 "_clipped");
}

Name GraphBuilder::dequantize(const Name &stored, const QuantParams &params) {
  return convert("DequantizeLinear", stored, params, "_dequantized");
}

Graph GraphBuilder::buildBody(function_ref<void(Graph &)> build) {
  llvm::SaveAndRestore outerStem(stem);
  llvm::SaveAndRestore outerReals(reals), outerStoreds(storeds);
  Graph body;
  std::swap(graph.nodes, body.nodes);
  build(body);
  std::swap(graph.nodes, body.nodes);
  return body;
}

Name GraphBuilder::getReal(Value value) {
  if (!qnn::isQuantized(value.getType()) || reals.contains(value))
    return reals.lookup(value);
  Name stored = storeds.lookup(value);
  llvm::SaveAndRestore named(
      stem, StringRef(stored).rsplit("_quantized").first.str());
  if (isNibbleConstant(value))
    stored = addNibbles(graph.constants.lookup(stored), "_int4");
  return reals[value] = dequantize(stored, QuantParams::of(value));
}

Name GraphBuilder::getStored(Value value) {
  if (storeds.contains(value))
    return storeds.lookup(value);
  // QuantizeLinear has no 32-bit form.
  QuantParams params = QuantParams::of(value);
  Name scales =
      addChannelValues(llvm::to_vector_of<float>(params.scales), params.axis,
                       qnn::getTensorType(value).getRank());
  Name steps = addNode("Round", addNode("Div", {getReal(value), scales}));
  return storeds[value] = addCast(steps, attrs.getI32Type());
}

Name GraphBuilder::getEither(Value value) {
  return hasReadableBytes(value) ? getStored(value) : getReal(value);
}

Name GraphBuilder::nameLastNode() {
  Node &node = graph.nodes.back();
  taken.erase(node.name);
  return node.outputs[0] = node.name = makeName(stem);
}

void GraphBuilder::setReal(Value value, const Name &real) {
  if (!qnn::isQuantized(value.getType()))
    reals[value] = storeds[value] = real;
  else if (QuantParams::of(value).width == 32)
    reals[value] = real;
  else
    storeds[value] = quantize(real, QuantParams::of(value));
}

void GraphBuilder::setStored(Value value, const Name &stored) {
  storeds[value] = stored;
  if (!qnn::isQuantized(value.getType()))
    reals[value] = stored;
}

} // namespace qopt::onnxio
