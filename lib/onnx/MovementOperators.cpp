// ONNX operators that make or move elements without computing on them.

#include "dialects/qnn/Reshapes.h"
#include "lib/onnx/Operators.h"

using namespace mlir;

namespace qopt::onnxio {

/// An input that holds sizes or bounds, as a vector of int64.
static Value getSizes(NodeImporter &node, size_t index, StringRef name) {
  Value input = node.getInput(index);
  if (getRank(input) != 1 || !getElementTypeOrSelf(input).isInteger())
    return node.fail("needs a vector of integers as its input '" + name + "'");
  return node.createCast(input, node.builder.getI64Type());
}

/// How many steps lead from `start` up to but without `limit`, as an int64.
static Value countSteps(NodeImporter &node, Value start, Value limit,
                        Value step) {
  if (node.hasFailed())
    return nullptr;
  Type i64 = node.builder.getI64Type();
  Value span = node.create<qnn::SubOp>(limit, start);
  if (getElementTypeOrSelf(start).isF32())
    span = node.create<qnn::CeilOp>(node.create<qnn::DivOp>(span, step));
  else
    span = node.create<qnn::DivOp>(
        node.create<qnn::AddOp>(
            span,
            node.create<qnn::SubOp>(step, node.create<qnn::SignOp>(step))),
        step);
  return node.create<qnn::MaxOp>(node.createCast(span, i64),
                                 node.createScalar(0, i64));
}

/// For bounds that depend on values. Only the number of steps is then a size.
static Value createFoundRange(NodeImporter &node, Value start, Value limit,
                              Value step) {
  Value steps = node.createIota(countSteps(node, start, limit, step));
  if (node.hasFailed())
    return nullptr;
  steps = node.createCast(steps, getElementTypeOrSelf(start));
  return node.create<qnn::AddOp>(node.create<qnn::MulOp>(steps, step), start);
}

static Value createFoundSlice(NodeImporter &node, Value input, int64_t axis,
                              Value start, Value end, int64_t step) {
  if (step == 0)
    return node.fail("has a step of 0");
  Value size = node.createSize(input, axis), zero = node.createIntegers(0);
  Value highest =
      step > 0 ? size : node.create<qnn::SubOp>(size, node.createIntegers(1));
  auto resolve = [&](Value index, int64_t lowest) {
    index = node.createWhere(node.compare<qnn::LessOp>(index, zero),
                             node.create<qnn::AddOp>(index, size), index);
    return node.create<qnn::MinOp>(
        node.create<qnn::MaxOp>(index, node.createIntegers(lowest)), highest);
  };
  Value places = createFoundRange(
      node, resolve(start, 0), resolve(end, step > 0 ? 0 : -1),
      node.createIntegers(std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX)));
  return node.create<qnn::GatherOp>(input, places, axis);
}

static Value createSlice(NodeImporter &node, Value input,
                         ArrayRef<int64_t> axes, Value starts, Value ends,
                         DenseI64ArrayAttr steps = nullptr) {
  if (node.hasFailed())
    return nullptr;
  std::optional<Shape> first = qnn::getKnownIntegers(starts),
                       last = qnn::getKnownIntegers(ends);
  if (first && last)
    return node.createSlice(input, axes, *first, *last, steps);
  if (!qnn::dependsOnData(starts) && !qnn::dependsOnData(ends))
    return node.create<qnn::DynamicSliceOp>(input, starts, ends, axes, steps);
  auto count = static_cast<int64_t>(axes.size());
  if (!llvm::all_equal({count, getShape(starts)[0], getShape(ends)[0],
                        steps ? steps.getSize() : count}))
    return node.fail("needs a start, an end and a step for each axis");
  for (int64_t i : llvm::seq(count))
    input = createFoundSlice(
        node, input, axes[i], node.createSlice(starts, 0, i, i + 1),
        node.createSlice(ends, 0, i, i + 1), steps ? steps[i] : 1);
  return input;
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
  Attribute fill = node.builder.getF32FloatAttr(0);
  if (Attribute value = node.getAttribute("value")) {
    auto elements = dyn_cast<DenseElementsAttr>(value);
    if (!elements || elements.getNumElements() != 1)
      return node.fail("needs a 'value' with one element");
    fill = elements.getSplatValue<Attribute>();
  }
  Value scalar = node.createConstant(DenseElementsAttr::get(
      RankedTensorType::get({}, cast<TypedAttr>(fill).getType()), fill));
  return node.create<qnn::BroadcastOp>(scalar, getSizes(node, 0, "input"));
}

static Value importShape(NodeImporter &node) {
  return node.createSlice(node.createShapeOf(node.getInput(0)), 0,
                          node.getInt("start", 0), node.getInt("end", kToEnd));
}

static Value importSize(NodeImporter &node) {
  Value input = node.getInput(0);
  return node.createReshape(node.createShapeOf(node.createRegrouped(
                                input, getAxes(0, getRank(input)))),
                            {});
}

static Value importRange(NodeImporter &node) {
  auto scalar = [&](size_t i) {
    return node.createReshape(node.getParameter(i), {});
  };
  Value start = scalar(0), limit = scalar(1), step = scalar(2);
  if (llvm::any_of(node.inputs, qnn::dependsOnData))
    return createFoundRange(node, start, limit, step);
  return node.create<qnn::RangeOp>(start, limit, step);
}

static Value importExpand(NodeImporter &node) {
  return node.create<qnn::BroadcastOp>(node.getInput(0),
                                       getSizes(node, 1, "shape"));
}

static Value importTile(NodeImporter &node) {
  return node.create<qnn::TileOp>(node.getInput(0),
                                  getSizes(node, 1, "repeats"));
}

static Value importTrilu(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t rank = getRank(input);
  if (rank < 2)
    return node.fail("needs an input of rank 2 or more");
  Value k = node.getInput(1) ? node.createReshape(node.getInput(1), {})
                             : node.createScalar(0, node.builder.getI64Type());
  Value rows = node.createUnsqueeze(
      node.createIota(node.createSize(input, rank - 2)), 1);
  Value diagonal = node.create<qnn::SubOp>(
      node.createIota(node.createSize(input, rank - 1)), rows);
  Value isKept = node.getInt("upper", 1)
                     ? node.compare<qnn::LessEqualOp>(k, diagonal)
                     : node.compare<qnn::LessEqualOp>(diagonal, k);
  return node.createWhere(isKept, input,
                          node.createScalar(0, getElementTypeOrSelf(input)));
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Value importReshape(NodeImporter &node) {
  Value input = node.getInput(0), shape = getSizes(node, 1, "shape");
  Value result = node.create<qnn::DynamicReshapeOp>(
      input, shape, node.getInt("allowzero", 0) != 0);
  if (result && qnn::getConstant(shape) &&
      qnn::followsFromCount(getShape(result)))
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
  // With axes it is any reshape. Without, OpenVINO rejects an open shape.
  node.staysApart = !axes.empty() || ShapedType::isDynamicShape(shape);
  if (axes.empty()) {
    for (int64_t axis : llvm::seq(getRank(input)))
      if (ShapedType::isDynamic(shape[axis]))
        input = node.createRequire(
            input,
            node.createReshape(
                node.create<qnn::NotOp>(node.compare<qnn::EqualOp>(
                    node.createSize(input, axis), node.createIntegers(1))),
                {}),
            "would also remove an open axis of size 1; give that shape with "
            "--shape");
    axes = llvm::filter_to_vector(getAxes(0, getRank(node.getInput(0))),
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

template <typename Op>
static Value importGather(NodeImporter &node) {
  Value input = node.getInput(0);
  return node.create<Op>(
      input, node.getInput(1),
      node.resolveAxis(node.getInt("axis", 0), getRank(input)));
}

static Value importGatherNd(NodeImporter &node) {
  return node.create<qnn::GatherNdOp>(node.getInput(0), node.getInput(1),
                                      node.getInt("batch_dims", 0));
}

static Value importSlice(NodeImporter &node) {
  Value input = node.getInput(0);
  Value starts = getSizes(node, 1, "starts"), ends = getSizes(node, 2, "ends");
  if (node.hasFailed() || getShape(starts)[0] < 0 ||
      getShape(starts)[0] > getRank(input))
    return node.fail("needs a known number of 'starts', at most one per axis");
  Shape axes = node.getConstantInput(3, "axes").value_or(
      getAxes(0, getShape(starts)[0]));
  Shape ones(getShape(starts)[0], 1);
  Shape steps = node.getConstantInput(4, "steps").value_or(ones);
  return createSlice(
      node, input, node.resolveAxes(axes, getRank(input)), starts, ends,
      steps == ones ? nullptr : node.builder.getDenseI64ArrayAttr(steps));
}

/// The size of each part, as a vector of one int64.
static SmallVector<Value> getPartSizes(NodeImporter &node, Value total) {
  auto count = static_cast<int64_t>(node.node.outputs.size());
  Value given = node.getInput(1) ? getSizes(node, 1, "split") : nullptr;
  if ((given ? getShape(given)[0] : node.getInt("num_outputs", count)) != count)
    node.fail("has " + Twine(count) + " outputs, but another number of parts");
  if (node.hasFailed())
    return {};
  if (std::optional<Shape> sizes =
          given ? qnn::getKnownIntegers(given) : std::nullopt)
    return llvm::map_to_vector(
        *sizes, [&](int64_t size) { return node.createIntegers(size); });
  if (given)
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
      return node.createSlice(given, 0, i, i + 1);
    });
  Value others = node.createIntegers(count - 1);
  SmallVector<Value> sizes(
      count, node.create<qnn::DivOp>(node.create<qnn::AddOp>(total, others),
                                     node.createIntegers(count)));
  sizes.back() =
      node.create<qnn::SubOp>(total, node.create<qnn::MulOp>(sizes[0], others));
  return sizes;
}

static Value importSplit(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t axis = node.resolveAxis(node.getInt("axis", 0), getRank(input));
  Value total = node.createSize(input, axis), start = node.createIntegers(0);
  SmallVector<Value> parts;
  for (Value size : getPartSizes(node, total)) {
    if (node.hasFailed() || getScalar(size).value_or(0) < 0)
      return node.fail("has a part of negative size");
    Value end = node.create<qnn::AddOp>(start, size);
    parts.push_back(
        createSlice(node, input, axis, std::exchange(start, end), end));
  }
  if (node.hasFailed())
    return nullptr;
  std::optional<Shape> sum = qnn::getKnownIntegers(start);
  if (sum && !qnn::mergeDims(sum->front(), getShape(input)[axis]))
    return node.fail("has parts that sum to " + Twine(sum->front()) +
                     " for an axis of size " + Twine(getShape(input)[axis]));
  node.furtherOutputs.assign(parts.begin() + 1, parts.end());
  return parts.front();
}

static Value createPad(NodeImporter &node, Value input, qnn::BorderMode mode,
                       double fill) {
  if (node.hasFailed())
    return nullptr;
  Value amounts = getSizes(node, 1, "pads");
  int64_t rank = getRank(input);
  Shape axes = node.resolveAxes(
      node.getConstantInput(3, "axes").value_or(getAxes(0, rank)), rank);
  if (node.hasFailed())
    return nullptr;

  std::optional<Shape> pads = qnn::getKnownIntegers(amounts);
  if (pads && pads->size() != 2 * axes.size())
    return node.fail("has " + Twine(pads->size()) +
                     " values in 'pads', expected " + Twine(2 * axes.size()));
  if (!pads || mode != qnn::BorderMode::Constant ||
      llvm::any_of(*pads, [](int64_t amount) { return amount < 0; }))
    return node.create<qnn::ExtendOp>(input, amounts, axes, mode,
                                      APFloat(fill));
  Shape low(rank), high(rank);
  for (auto [i, axis] : llvm::enumerate(axes)) {
    low[axis] = (*pads)[i];
    high[axis] = (*pads)[i + axes.size()];
  }
  return node.create<qnn::PadOp>(input, low, high, APFloat(fill));
}

static Value importPad(NodeImporter &node) {
  Value input = node.getInput(0);
  auto mode = node.getEnum<qnn::BorderMode>("mode", "constant");
  Value fill = node.getParameter(2);
  if (!fill || mode != qnn::BorderMode::Constant)
    return createPad(node, input, mode, 0);
  if (std::optional<double> constant = getScalar(fill))
    return createPad(node, input, mode, *constant);
  if (llvm::any_of(getShape(fill), [](int64_t size) { return size != 1; }))
    return node.fail("needs a scalar as its input 'constant_value'");
  // A value that is computed is selected wherever the border lies.
  Value everywhere = node.create<qnn::BroadcastOp>(
      node.createScalar(1, node.builder.getI1Type()),
      node.createShapeOf(input));
  Value isInside = createPad(node, everywhere, mode, 0);
  Value padded = createPad(node, input, mode, 0);
  return node.createWhere(isInside, padded, node.createReshape(fill, {}));
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

static Name exportReshape(OpExporter &e, qnn::ReshapeOp op) {
  Shape shape(op.getType().getShape());
  llvm::replace(shape, ShapedType::kDynamic, int64_t{-1});
  if (llvm::is_contained(shape, 0))
    e.set("allowzero", 1);
  return e.add("Reshape", {e.getInput(), e.g.addIntegers(shape)});
}

static Name exportDynamicReshape(OpExporter &e, qnn::DynamicReshapeOp op) {
  return e.set("allowzero", op.getAllowZero()).add("Reshape");
}

static Name exportTranspose(OpExporter &e, qnn::TransposeOp op) {
  return op.getPermutation().empty()
             ? e.getInput()
             : e.set("perm", op.getPermutationAttr()).add("Transpose");
}

/// A quantized concat changes scales itself, but a layer needs its own
/// rounding.
static Name exportConcat(OpExporter &e, qnn::ConcatOp op) {
  auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    auto requantize = input.getDefiningOp<qnn::RequantizeOp>();
    bool wasRounded =
        requantize && qnn::QuantParams::of(requantize.getInput()).width < 32;
    return wasRounded ? e.getUnrounded(input) : e.g.getReal(input);
  });
  return e.set("axis", op.getAxisAttr()).add("Concat", inputs);
}

static Name addSlice(OpExporter &e, const Name &starts, const Name &ends,
                     ArrayRef<int64_t> axes,
                     std::optional<ArrayRef<int64_t>> steps) {
  return e.add("Slice", {e.getInput(), starts, ends, e.g.addIntegers(axes),
                         steps ? e.g.addIntegers(*steps) : ""});
}

static Name exportSlice(OpExporter &e, qnn::SliceOp op) {
  Name starts = e.g.addIntegers(op.getStarts());
  return addSlice(e, starts, e.g.addIntegers(op.getEnds()), op.getAxes(),
                  op.getSteps());
}

static Name exportDynamicSlice(OpExporter &e, qnn::DynamicSliceOp op) {
  return addSlice(e, e.g.getReal(op.getStarts()), e.g.getReal(op.getEnds()),
                  op.getAxes(), op.getSteps());
}

static Name exportPad(OpExporter &e, qnn::PadOp op) {
  Shape amounts(op.getLow());
  llvm::append_range(amounts, op.getHigh());
  return e.add("Pad", {e.getInput(), e.g.addIntegers(amounts),
                       e.addStoredValue(op.getFill())});
}

static Name exportExtend(OpExporter &e, qnn::ExtendOp op) {
  return e.set("mode", stringifyEnum(op.getMode()))
      .add("Pad",
           {e.getInput(), e.g.getReal(op.getAmounts()),
            e.addStoredValue(op.getFill()), e.g.addIntegers(op.getAxes())});
}

static Name exportGather(OpExporter &e, qnn::GatherOp op) {
  Name source = e.getInput();
  // TensorRT must dequantize a table first. Others would do so in every run.
  if (e.g.traits.isSymmetric && isCastRows(op))
    source = e.g.dequantize(
        source, qnn::QuantParams::perTensor(8, /*isSigned=*/true, 1));
  return e.set("axis", op.getAxisAttr())
      .add("Gather", {source, e.g.getReal(op.getIndices())});
}

static Name exportGatherElements(OpExporter &e, qnn::GatherElementsOp op) {
  return e.set("axis", op.getAxisAttr()).add("GatherElements");
}

static Name exportGatherNd(OpExporter &e, qnn::GatherNdOp op) {
  Name indices = e.g.getReal(op.getIndices());
  if (!op.getIndices().getType().getElementType().isInteger(64))
    indices = e.g.addCast(indices, e.g.attrs.getI64Type());
  return e.set("batch_dims", op.getBatchDimsAttr())
      .add("GatherND", {e.getInput(), indices});
}

ArrayRef<Operator> getMovementOperators() {
  static const Operator operators[] = {
      Operator{"Concat", importConcat, Rule::AlignsInputs}.exporting(
          exportConcat),
      {"Constant", importConstant},
      {"ConstantOfShape", importConstantOfShape},
      Operator{"Expand", importExpand, Rule::KeepsScale}.exporting(
          exportTwin<qnn::BroadcastOp>),
      {"Flatten", importFlatten, Rule::KeepsScale},
      Operator{"Gather", importGather<qnn::GatherOp>, Rule::KeepsScale,
               "An embedding table becomes int8, with a scale per row"}
          .exporting(exportGather),
      Operator{"GatherElements", importGather<qnn::GatherElementsOp>,
               Rule::KeepsScale}
          .exporting(exportGatherElements),
      Operator{"GatherND", importGatherNd, Rule::KeepsScale}.exporting(
          exportGatherNd),
      Operator{"Pad", importPad, Rule::KeepsScale,
               "A value that is computed gives a float result"}
          .exporting(exportPad, exportExtend),
      Operator{"Range", importRange}.exporting(exportTwin<qnn::RangeOp>),
      Operator{"Reshape", importReshape, Rule::KeepsScale}.exporting(
          exportReshape, exportDynamicReshape),
      {"Shape", importShape},
      {"Size", importSize},
      Operator{"Slice", importSlice, Rule::KeepsScale,
               "Constant axes and steps"}
          .exporting(exportSlice, exportDynamicSlice),
      {"Split", importSplit, Rule::KeepsScale},
      Operator{"Squeeze", importSqueeze, Rule::KeepsScale,
               "Without `axes`, an open dimension must not be 1"}
          .restorable(),
      Operator{"Tile", importTile, Rule::KeepsScale}.exporting(
          exportTwin<qnn::TileOp>),
      Operator{"Transpose", importTranspose, Rule::KeepsScale}.exporting(
          exportTranspose),
      Operator{"Trilu", importTrilu}.restorable(),
      {"Unsqueeze", importUnsqueeze, Rule::KeepsScale},
  };
  return operators;
}

} // namespace qopt::onnxio
