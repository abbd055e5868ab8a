#include "lib/onnx/NodeImporter.h"
#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Limits.h"
#include "dialects/qnn/Reshapes.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

/// NumPy's name for the type of a tensor's elements.
static std::string getTypeName(Value value) {
  Type type = qnn::getTensorType(value).getElementType();
  if (type.isInteger(1))
    return "bool";
  const char *kind = isa<FloatType>(type)       ? "float"
                     : type.isUnsignedInteger() ? "uint"
                                                : "int";
  return kind + std::to_string(type.getIntOrFloatBitWidth());
}

NodeImporter::NodeImporter(const Node &node, ArrayRef<Value> inputs,
                           GraphImporter &graph)
    : node(node), graph(graph), opset(graph.getOpset()), inputs(inputs),
      builder(graph.builder),
      loc(NameLoc::get(builder.getStringAttr(node.name))),
      dialectErrors(builder.getContext(), [this](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
          return failure();
        // The user knows the node, not the op that it became.
        std::string message = diagnostic.str();
        auto [prefix, cause] = StringRef(message).split("' op ");
        fail(cause.empty() ? prefix : cause);
        return success();
      }) {}

Value NodeImporter::fail(const Twine &cause) {
  if (!hasFailed())
    error = describeNode(node.name, node.opType) + " " + cause.str();
  return nullptr;
}

void NodeImporter::warn(const Twine &cause) {
  if (!hasFailed())
    emitWarning(UnknownLoc::get(loc.getContext()))
        << describeNode(node.name, node.opType) << " " << cause;
}

Value NodeImporter::getParameter(size_t index) {
  Value input = getInput(index);
  auto dequantize = input ? input.getDefiningOp<qnn::DequantizeOp>() : nullptr;
  if (!dequantize || hasFailed() ||
      qnn::isPerAxis(dequantize.getInput().getType()))
    return input;
  Value stored = dequantize.getInput();
  qnn::QuantParams params = qnn::QuantParams::of(stored);
  auto scale = static_cast<float>(params.getScale());
  SmallVector<float> values;
  auto append = [&](int64_t level) {
    values.push_back(static_cast<float>(level - params.getZeroPoint()) * scale);
  };
  if (ElementsAttr elements = qnn::getConstant(stored)) {
    qnn::IntegerView levels(elements, !params.isSigned);
    for (int64_t i : llvm::seq(elements.getNumElements()))
      append(levels[i]);
  } else if (auto quantize = stored.getDefiningOp<qnn::QuantizeOp>();
             quantize && qnn::isKnown(quantize.getInput())) {
    // The quotient is rounded as the op's is.
    for (double real : qnn::getKnownNumbers(quantize.getInput()))
      append(params.quantize(std::nearbyint(static_cast<float>(real) / scale) *
                             params.getScale()));
  } else {
    return input;
  }
  return createConstant(
      DenseElementsAttr::get(qnn::getTensorType(input), ArrayRef(values)));
}

bool NodeImporter::hasInputs(ArrayRef<size_t> indices) {
  for (size_t index : indices)
    if (!getInput(index))
      fail("lacks its input " + Twine(index));
  return !hasFailed();
}

bool NodeImporter::hasRank(size_t index, ArrayRef<int64_t> ranks) {
  if (Value input = getInput(index);
      input && !llvm::is_contained(ranks, getRank(input)))
    fail("cannot take the shape " + qnn::formatShape(getShape(input)) +
         " for its input " + Twine(index));
  return !hasFailed();
}

ArrayRef<Value> NodeImporter::getVariadicInputs() {
  if (llvm::is_contained(inputs, Value()))
    fail("has an input without a name");
  return inputs;
}

std::optional<Shape> NodeImporter::getConstantInput(size_t index,
                                                    StringRef name) {
  if (!getInput(index))
    return std::nullopt;
  std::optional<Shape> values = qnn::getKnownIntegers(getInput(index));
  if (!values)
    fail("needs constant integers as its input '" + name + "'");
  return values.value_or(Shape());
}

int64_t NodeImporter::getInt(StringRef name, int64_t fallback) const {
  auto value = node.attributes.getAs<IntegerAttr>(name);
  return value ? value.getInt() : fallback;
}

float NodeImporter::getFloat(StringRef name, float fallback) const {
  auto value = node.attributes.getAs<FloatAttr>(name);
  return value ? value.getValue().convertToFloat() : fallback;
}

StringRef NodeImporter::getString(StringRef name, StringRef fallback) const {
  auto value = node.attributes.getAs<StringAttr>(name);
  return value && !value.empty() ? value.getValue() : fallback;
}

std::optional<Shape> NodeImporter::getInts(StringRef name) const {
  if (auto values = node.attributes.getAs<DenseI64ArrayAttr>(name))
    return Shape(values.asArrayRef());
  return std::nullopt;
}

int64_t NodeImporter::resolveAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail("has axis " + Twine(axis) + " for a tensor of rank " + Twine(rank));
  return axis < 0 ? axis + rank : axis;
}

Shape NodeImporter::resolveAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Shape resolved;
  for (int64_t axis : axes) {
    resolved.push_back(resolveAxis(axis, rank));
    if (llvm::count(resolved, resolved.back()) > 1)
      fail("lists axis " + Twine(resolved.back()) + " twice");
  }
  return resolved;
}

Value NodeImporter::finish(Value result) {
  if (!result)
    return nullptr;
  Operation *op = result.getDefiningOp();
  if (failed(verify(op))) {
    // Shapes are settled by now. The verifier words type errors in MLIR's
    // terms.
    if (StringRef(error).contains(" type") ||
        StringRef(error).contains("tensor<")) {
      error.clear();
      fail("does not support inputs of type " +
           llvm::join(llvm::map_to_vector(op->getOperands(), getTypeName),
                      ", "));
    }
    return nullptr;
  }
  if (auto sized = dyn_cast<qnn::SizedOpInterface>(op);
      sized && llvm::any_of(sized.getSizeOperands(), [](Value size) {
        return qnn::isFloatTensor(size) && qnn::dependsOnData(size);
      }))
    return fail("needs factors that follow from the shapes of the model's "
                "inputs, not from their values");
  SmallVector<Value> folded;
  if (op->getNumResults() > 1 || failed(builder.tryFold(op, folded)) ||
      folded.empty())
    return result;
  op->erase();
  return folded.front();
}

Value NodeImporter::createByName(OperationName name, ValueRange operands,
                                 Type element,
                                 ArrayRef<NamedAttribute> attributes) {
  if (hasFailed())
    return nullptr;
  Operation *op =
      builder.create(loc, name.getIdentifier(), operands,
                     RankedTensorType::get({}, element), attributes);
  return succeeded(qnn::updateShape(op)) ? finish(op->getResult(0)) : nullptr;
}

Value NodeImporter::createScalar(double value, Type element) {
  element = element ? element : builder.getF32Type();
  Attribute scalar =
      element.isF32()
          ? Attribute(builder.getFloatAttr(element, value))
          : builder.getIntegerAttr(element, static_cast<int64_t>(value));
  return createConstant(
      DenseElementsAttr::get(RankedTensorType::get({}, element), scalar));
}

Value NodeImporter::createConstant(ElementsAttr elements) {
  return hasFailed() ? nullptr : qnn::createConstant(builder, loc, elements);
}

Value NodeImporter::createIntegers(ArrayRef<int64_t> values) {
  return createConstant(builder.getI64TensorAttr(values));
}

Value NodeImporter::addIfAny(Value value, Value addend) {
  return addend ? create<qnn::AddOp>(value, addend) : value;
}

Value NodeImporter::createCast(Value input, Type elementType) {
  return createAs<qnn::CastOp>(elementType, input);
}

Value NodeImporter::createConcat(ValueRange values, int64_t axis) {
  return hasFailed() ? nullptr
                     : finish(qnn::createConcat(builder, loc, values, axis));
}

Value NodeImporter::createWhere(Value condition, Value ifTrue, Value ifFalse) {
  return hasFailed() ? nullptr
                     : createAs<qnn::WhereOp>(getElementTypeOrSelf(ifTrue),
                                              condition, ifTrue, ifFalse);
}

Value NodeImporter::createTranspose(Value input,
                                    ArrayRef<int64_t> permutation) {
  return create<qnn::TransposeOp>(input, permutation);
}

Value NodeImporter::createSlice(Value input, ArrayRef<int64_t> axes,
                                ArrayRef<int64_t> starts,
                                ArrayRef<int64_t> ends,
                                DenseI64ArrayAttr steps) {
  return create<qnn::SliceOp>(input, axes, starts, ends, steps);
}

Value NodeImporter::createDequantize(Value stored,
                                     const qnn::QuantParams &params) {
  return createAs<qnn::DequantizeOp>(
      builder.getF32Type(), createAs<qnn::ReinterpretOp>(
                                params.toType(builder.getContext()), stored));
}

Value NodeImporter::createStored(Value quantized) {
  if (hasFailed())
    return nullptr;
  qnn::QuantParams params = qnn::QuantParams::of(quantized);
  return createAs<qnn::ReinterpretOp>(
      params.isSigned
          ? builder.getIntegerType(params.width)
          : builder.getIntegerType(params.width, /*isSigned=*/false),
      quantized);
}

Value NodeImporter::createRequire(Value input, Value condition,
                                  const Twine &cause) {
  return create<qnn::RequireOp>(
      input, condition,
      (describeNode(node.name, node.opType) + " " + cause).str());
}

Value NodeImporter::namePart(Value value, const Twine &part) {
  if (value && !hasFailed())
    qnn::setTensorName(value, node.name + "/" + part);
  return value;
}

Value NodeImporter::returnAll(ArrayRef<Value> outputs) {
  if (hasFailed() || outputs.empty())
    return fail("has no outputs");
  furtherOutputs = llvm::to_vector(outputs.drop_front());
  return outputs.front();
}

Value NodeImporter::createZeros(ValueRange sizes) {
  return create<qnn::BroadcastOp>(createScalar(0), createConcat(sizes, 0));
}

Value NodeImporter::createShapeOf(Value input) {
  return createAs<qnn::ShapeOfOp>(builder.getI64Type(), input);
}

Value NodeImporter::createSize(Value input, int64_t axis) {
  return hasFailed() ? nullptr
                     : createSlice(createShapeOf(input), 0, axis, axis + 1);
}

Value NodeImporter::createIota(Value size) {
  Type i64 = builder.getI64Type();
  return create<qnn::RangeOp>(createScalar(0, i64), createReshape(size, {}),
                              createScalar(1, i64));
}

Value NodeImporter::createReshape(Value input, ArrayRef<int64_t> shape) {
  if (hasFailed())
    return nullptr;
  return finish(qnn::ReshapeOp::create(
      builder, loc, qnn::getTensorType(input).clone(shape), input));
}

Value NodeImporter::createReshapeTo(Value input, ValueRange sizes) {
  Value result = create<qnn::DynamicReshapeOp>(input, createConcat(sizes, 0),
                                               /*allow_zero=*/true);
  if (result && qnn::followsFromCount(getShape(result)))
    return createReshape(input, getShape(result));
  return result;
}

Value NodeImporter::createSplitAxis(Value input, int64_t axis,
                                    ArrayRef<int64_t> parts) {
  Value shape = createShapeOf(input);
  SmallVector<Value> sizes = {createSlice(shape, 0, 0, axis)};
  for (int64_t part : parts)
    sizes.push_back(
        ShapedType::isDynamic(part)
            ? create<qnn::DivOp>(createSize(input, axis),
                                 createIntegers(static_cast<int64_t>(
                                     qnn::countElements(parts))))
            : createIntegers(part));
  sizes.push_back(createSlice(shape, 0, axis + 1, kToEnd));
  return createReshapeTo(input, sizes);
}

Value NodeImporter::createRegrouped(Value input, ArrayRef<Shape> groups) {
  if (groups.empty())
    return createReshape(input, {});
  SmallVector<Value> sizes;
  for (const Shape &group : groups) {
    Value size;
    for (int64_t axis : group) {
      Value factor = createSize(input, axis);
      size = size ? create<qnn::MulOp>(size, factor) : factor;
    }
    sizes.push_back(size ? size : createIntegers(1));
  }
  return createReshapeTo(input, sizes);
}

Value NodeImporter::createSqueeze(Value input, ArrayRef<int64_t> axes) {
  if (hasFailed())
    return nullptr;
  SmallVector<Shape> groups;
  for (int64_t axis : llvm::seq(getRank(input)))
    if (!llvm::is_contained(axes, axis))
      groups.push_back({axis});
  return createRegrouped(input, groups);
}

Value NodeImporter::createUnsqueeze(Value input, ArrayRef<int64_t> axes) {
  if (hasFailed())
    return nullptr;
  SmallVector<Shape> groups(getRank(input) + axes.size());
  int64_t next = 0;
  for (int64_t axis : llvm::seq<int64_t>(groups.size()))
    if (!llvm::is_contained(axes, axis))
      groups[axis] = {next++};
  return createRegrouped(input, groups);
}

std::optional<double> getScalar(Value value) {
  if (getElementTypeOrSelf(value).isF32() && qnn::isKnown(value) &&
      qnn::getTensorType(value).getNumElements() == 1)
    return qnn::getKnownNumbers(value)[0];
  auto elements =
      dyn_cast_if_present<DenseElementsAttr>(qnn::getConstant(value));
  if (!elements || elements.getNumElements() != 1 ||
      !elements.getElementType().isInteger())
    return std::nullopt;
  APFloat real(0.0);
  if (real.convertFromAPInt(elements.getSplatValue<APInt>(),
                            !elements.getElementType().isUnsignedInteger() &&
                                !elements.getElementType().isInteger(1),
                            APFloat::rmNearestTiesToEven) != APFloat::opOK)
    return std::nullopt;
  return real.convertToDouble();
}

} // namespace qopt::onnxio
