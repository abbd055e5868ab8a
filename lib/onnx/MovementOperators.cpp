// ONNX operators that make or move elements without computing on them.

#include "lib/onnx/NodeImporter.h"

using namespace mlir;

namespace qopt::importer {

/// The end of a slice that takes the rest of an axis.
static constexpr int64_t kToEnd = INT64_MAX;

static Shape getAxes(int64_t begin, int64_t end) {
  return llvm::to_vector(llvm::seq(begin, end));
}

static Value createSlice(NodeImporter &node, Value input,
                         ArrayRef<int64_t> axes, ArrayRef<int64_t> starts,
                         ArrayRef<int64_t> ends,
                         DenseI64ArrayAttr steps = nullptr) {
  return node.create<qnn::SliceOp>(input, axes, starts, ends, steps);
}

//===----------------------------------------------------------------------===//
// Constants and shapes
//===----------------------------------------------------------------------===//

static Value importConstant(NodeImporter &node) {
  if (node.node.attributes.size() != 1)
    return node.fail("needs exactly one value");
  NamedAttribute attribute = *node.node.attributes.begin();
  Attribute value = attribute.getValue();
  if (auto elements = dyn_cast<ElementsAttr>(value))
    return node.createConstant(elements);
  if (isa<IntegerAttr, FloatAttr>(value))
    return node.createConstant(DenseElementsAttr::get(
        RankedTensorType::get({}, cast<TypedAttr>(value).getType()), value));
  if (auto list = dyn_cast<DenseArrayAttr>(value))
    return node.createConstant(qnn::makeElements(
        RankedTensorType::get(list.getSize(), list.getElementType()),
        list.getRawData()));
  return node.fail("has the unsupported attribute '" +
                   attribute.getName().getValue() + "'");
}

static Value importConstantOfShape(NodeImporter &node) {
  Shape shape = *node.getConstantInput(0, "input");
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }) ||
      !hasTractableSize(shape))
    return node.fail("has a negative or huge dimension");
  Attribute fill = node.builder.getF32FloatAttr(0);
  if (Attribute value = node.getAttribute("value")) {
    auto elements = dyn_cast<DenseElementsAttr>(value);
    if (!elements || elements.getNumElements() != 1)
      return node.fail("needs a 'value' with one element");
    fill = elements.getSplatValue<Attribute>();
  }
  return node.createConstant(DenseElementsAttr::get(
      RankedTensorType::get(shape, cast<TypedAttr>(fill).getType()), fill));
}

static Value importShape(NodeImporter &node) {
  return createSlice(node, node.createShapeOf(node.getInput(0)), 0,
                     node.getInt("start", 0), node.getInt("end", kToEnd));
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Value importReshape(NodeImporter &node) {
  Value input = node.getInput(0), shape = node.getInput(1);
  if (getRank(shape) != 1)
    return node.fail("needs a vector as its input 'shape'");
  Value result = node.create<qnn::DynamicReshapeOp>(
      input, shape, node.getInt("allowzero", 0) != 0);
  if (result && qnn::getConstant(shape) &&
      qnn::getTensorType(result).getNumDynamicDims() <= 1)
    return node.createReshape(input, getShape(result));
  return result;
}

static Value importFlatten(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t rank = getRank(input), axis = node.getInt("axis", 1);
  if (axis != rank)
    axis = node.resolveAxis(axis, rank);
  if (node.hasFailed())
    return nullptr;
  return node.createRegrouped(input, {getAxes(0, axis), getAxes(axis, rank)});
}

static Value importSqueeze(NodeImporter &node) {
  Value input = node.getInput(0);
  ArrayRef<int64_t> shape = getShape(input);
  Shape axes = node.resolveAxes(
      node.getConstantInput(1, "axes").value_or(Shape()), getRank(input));
  if (node.hasFailed())
    return nullptr;
  if (axes.empty()) {
    if (ShapedType::isDynamicShape(shape))
      return node.fail("needs 'axes' or an input of fixed shape");
    axes = llvm::filter_to_vector(getAxes(0, getRank(input)),
                                  [&](int64_t i) { return shape[i] == 1; });
  }
  for (int64_t axis : axes)
    if (!qnn::mergeDims(shape[axis], 1))
      return node.fail("cannot remove axis " + Twine(axis) + " of " +
                       qnn::formatShape(shape));
  return node.createSqueeze(input, axes);
}

static Value importUnsqueeze(NodeImporter &node) {
  Value input = node.getInput(0);
  Shape axes = node.getConstantInput(1, "axes").value_or(Shape());
  int64_t rank = getRank(input) + static_cast<int64_t>(axes.size());
  return node.createUnsqueeze(input, node.resolveAxes(axes, rank));
}

static Value importTranspose(NodeImporter &node) {
  Value input = node.getInput(0);
  Shape reversed = llvm::to_vector(llvm::reverse(getAxes(0, getRank(input))));
  return node.create<qnn::TransposeOp>(input,
                                       node.getInts("perm").value_or(reversed));
}

//===----------------------------------------------------------------------===//
// Parts and joins
//===----------------------------------------------------------------------===//

static Value importConcat(NodeImporter &node) {
  ArrayRef<Value> inputs = node.getVariadicInputs();
  if (node.hasFailed())
    return nullptr;
  return node.createConcat(
      inputs, node.resolveAxis(node.getInt("axis", 0), getRank(inputs[0])));
}

static Value importGather(NodeImporter &node) {
  Value input = node.getInput(0), indices = node.getInput(1);
  if (!qnn::getConstant(indices))
    return node.fail("needs constant integers as its input 'indices'");
  return node.create<qnn::GatherOp>(
      input, indices, node.resolveAxis(node.getInt("axis", 0), getRank(input)));
}

static Value importSlice(NodeImporter &node) {
  Value input = node.getInput(0);
  Shape starts = node.getConstantInput(1, "starts").value_or(Shape());
  Shape ends = node.getConstantInput(2, "ends").value_or(Shape());
  Shape axes =
      node.getConstantInput(3, "axes").value_or(getAxes(0, starts.size()));
  Shape ones(starts.size(), 1);
  Shape steps = node.getConstantInput(4, "steps").value_or(ones);
  return createSlice(
      node, input, node.resolveAxes(axes, getRank(input)), starts, ends,
      steps == ones ? nullptr : node.builder.getDenseI64ArrayAttr(steps));
}

static Value importSplit(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t axis = node.resolveAxis(node.getInt("axis", 0), getRank(input));
  std::optional<Shape> sizes = node.getConstantInput(1, "split");
  if (node.hasFailed())
    return nullptr;
  int64_t total = getShape(input)[axis];
  auto count = static_cast<int64_t>(node.node.outputs.size());
  if (!sizes) {
    if (ShapedType::isDynamic(total))
      return node.fail("needs 'split' or an axis of fixed size");
    sizes = Shape(node.getInt("num_outputs", count) == count ? count : 0,
                  llvm::divideCeilSigned(total, count));
    if (!sizes->empty())
      sizes->back() = total - sizes->front() * (count - 1);
  }
  if (sizes->size() != node.node.outputs.size())
    return node.fail("has " + Twine(count) +
                     " outputs, but another number of parts");

  SmallVector<Value> parts;
  int64_t start = 0;
  for (int64_t size : *sizes) {
    if (size < 0 || !hasTractableSize(size))
      return node.fail("has a part of size " + Twine(size));
    parts.push_back(createSlice(node, input, axis, start, start + size));
    start += size;
  }
  if (!qnn::mergeDims(start, total))
    return node.fail("has parts that sum to " + Twine(start) +
                     " for an axis of size " + Twine(total));
  node.furtherOutputs.assign(parts.begin() + 1, parts.end());
  return parts.front();
}

static Value importPad(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t rank = getRank(input);
  if (StringRef mode = node.getString("mode", "constant"); mode != "constant")
    return node.fail("has the unsupported mode '" + mode + "'");
  Shape pads = node.getConstantInput(1, "pads").value_or(Shape());
  std::optional<double> fill =
      node.getInput(2) ? getScalar(node.getInput(2)) : 0.0;
  if (!fill)
    return node.fail("needs a constant scalar as its input 'constant_value'");
  Shape axes = node.resolveAxes(
      node.getConstantInput(3, "axes").value_or(getAxes(0, rank)), rank);
  if (pads.size() != 2 * axes.size())
    node.fail("has " + Twine(pads.size()) + " values in 'pads', expected " +
              Twine(2 * axes.size()));
  if (node.hasFailed())
    return nullptr;

  Shape low(rank), high(rank), croppedAxes, starts, ends;
  for (auto [i, axis] : llvm::enumerate(axes)) {
    int64_t before = pads[i], after = pads[i + axes.size()];
    int64_t size = getShape(input)[axis];
    if (!llvm::isInt<32>(before) || !llvm::isInt<32>(after) ||
        (!ShapedType::isDynamic(size) && size + before + after < 0))
      return node.fail("has pads out of range for axis " + Twine(axis));
    low[axis] = std::max<int64_t>(before, 0);
    high[axis] = std::max<int64_t>(after, 0);
    if (before < 0 || after < 0) {
      croppedAxes.push_back(axis);
      starts.push_back(low[axis] - before);
      ends.push_back(after < 0 ? after : kToEnd);
    }
  }
  Value padded = node.create<qnn::PadOp>(input, low, high, APFloat(*fill));
  return croppedAxes.empty()
             ? padded
             : createSlice(node, padded, croppedAxes, starts, ends);
}

ArrayRef<Operator> getMovementOperators() {
  static constexpr Operator operators[] = {
      {"Concat", importConcat},
      {"Constant", importConstant},
      {"ConstantOfShape", importConstantOfShape},
      {"Flatten", importFlatten},
      {"Gather", importGather},
      {"Pad", importPad},
      {"Reshape", importReshape},
      {"Shape", importShape},
      {"Slice", importSlice},
      {"Split", importSplit},
      {"Squeeze", importSqueeze},
      {"Transpose", importTranspose},
      {"Unsqueeze", importUnsqueeze},
  };
  return operators;
}

} // namespace qopt::importer
