#include "lib/onnx/NodeImporter.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace qopt::importer {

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
                           OpBuilder &builder)
    : node(node), builder(builder), inputs(inputs),
      loc(NameLoc::get(builder.getStringAttr(node.name))),
      dialectErrors(builder.getContext(), [this](Diagnostic &diagnostic) {
        // The user knows the node, not the op that it became.
        std::string message = diagnostic.str();
        auto [prefix, cause] = StringRef(message).split("' op ");
        fail(cause.empty() ? prefix : cause);
      }) {}

Value NodeImporter::fail(const Twine &cause) {
  if (!hasFailed())
    error = describeNode(node.name, node.opType) + " " + cause.str();
  return nullptr;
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
  std::optional<Shape> values = qnn::getConstantIntegers(getInput(index));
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
  if (!hasTractableSize(getShape(result)))
    return fail("has a result of the huge shape " +
                qnn::formatShape(getShape(result)));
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
  SmallVector<Value> folded;
  if (failed(builder.tryFold(op, folded)) || folded.empty())
    return result;
  op->erase();
  return folded.front();
}

Value NodeImporter::createConstant(ElementsAttr elements) {
  return hasFailed() ? nullptr : qnn::createConstant(builder, loc, elements);
}

Value NodeImporter::createIntegers(ArrayRef<int64_t> values) {
  return createConstant(builder.getI64TensorAttr(values));
}

Value NodeImporter::createCast(Value input, Type elementType) {
  if (hasFailed())
    return nullptr;
  return finish(qnn::createWithElementType<qnn::CastOp>(builder, loc,
                                                        elementType, input));
}

Value NodeImporter::createConcat(ValueRange values, int64_t axis) {
  return hasFailed() ? nullptr
                     : finish(qnn::createConcat(builder, loc, values, axis));
}

Value NodeImporter::createShapeOf(Value input) {
  if (hasFailed())
    return nullptr;
  return finish(qnn::createWithElementType<qnn::ShapeOfOp>(
      builder, loc, builder.getI64Type(), input));
}

Value NodeImporter::createReshape(Value input, ArrayRef<int64_t> shape) {
  if (hasFailed())
    return nullptr;
  return finish(qnn::ReshapeOp::create(
      builder, loc, qnn::getTensorType(input).clone(shape), input));
}

Value NodeImporter::createRegrouped(Value input, ArrayRef<Shape> groups) {
  if (hasFailed())
    return nullptr;
  Shape shape(groups.size(), 1);
  for (auto [size, group] : llvm::zip(shape, groups))
    for (int64_t axis : group) {
      int64_t factor = getShape(input)[axis];
      size = ShapedType::isDynamicShape({size, factor}) ? ShapedType::kDynamic
                                                        : size * factor;
    }
  if (llvm::count(shape, ShapedType::kDynamic) <= 1)
    return createReshape(input, shape);

  Value inputShape = createShapeOf(input);
  SmallVector<Value> sizes;
  for (const Shape &group : groups) {
    Value size;
    for (int64_t axis : group) {
      Value factor = create<qnn::GatherOp>(inputShape, createIntegers(axis), 0);
      size = size ? create<qnn::MulOp>(size, factor) : factor;
    }
    sizes.push_back(size ? size : createIntegers(1));
  }
  Value result = create<qnn::DynamicReshapeOp>(input, createConcat(sizes, 0),
                                               /*allow_zero=*/true);
  // Shape inference cannot see the static sizes among the computed ones.
  if (result)
    result.setType(qnn::getTensorType(result).clone(shape));
  return result;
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
  auto elements =
      dyn_cast_if_present<DenseElementsAttr>(qnn::getConstant(value));
  if (!elements || elements.getNumElements() != 1)
    return std::nullopt;
  if (elements.getElementType().isF32())
    return elements.getSplatValue<float>();
  APFloat real(0.0);
  if (real.convertFromAPInt(elements.getSplatValue<APInt>(),
                            !elements.getElementType().isUnsignedInteger() &&
                                !elements.getElementType().isInteger(1),
                            APFloat::rmNearestTiesToEven) != APFloat::opOK)
    return std::nullopt;
  return real.convertToDouble();
}

} // namespace qopt::importer
