// ONNX operators that combine elements along axes: reductions and norms.

#include "dialects/qnn/Limits.h"
#include "lib/onnx/Operators.h"

#include <cfloat>

using namespace mlir;

namespace qopt::onnxio {

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

template <typename Op>
static Value reduce(NodeImporter &node, Value input, ArrayRef<int64_t> axes) {
  return node.create<Op>(input, axes);
}

/// Over the spatial axes of images this is a pool, which has an int8 form.
template <typename Op, typename GlobalPoolOp>
static Value reduceOrPool(NodeImporter &node, Value input,
                          ArrayRef<int64_t> axes) {
  int64_t rank = getRank(input);
  if ((rank == 4 || rank == 5) && Shape(axes) == getAxes(2, rank) &&
      getElementTypeOrSelf(input).isF32() &&
      !llvm::is_contained(getShape(input), 0))
    return node.create<GlobalPoolOp>(input, /*channels_first=*/true);
  return node.create<Op>(input, axes);
}

static Value reduceL2(NodeImporter &node, Value input, ArrayRef<int64_t> axes) {
  return node.create<qnn::SqrtOp>(node.create<qnn::ReduceSumOp>(
      node.create<qnn::MulOp>(input, input), axes));
}

/// Its function body computes in doubles, where the exponential has room.
static Value reduceLogSumExp(NodeImporter &node, Value input,
                             ArrayRef<int64_t> axes) {
  Value peak = node.create<qnn::ClipOp>(
      node.create<qnn::ReduceMaxOp>(input, axes), APFloat(double{-FLT_MAX}),
      APFloat(double{FLT_MAX}));
  Value powers = node.create<qnn::ExpOp>(node.create<qnn::SubOp>(input, peak));
  return node.create<qnn::AddOp>(
      node.create<qnn::LogOp>(node.create<qnn::ReduceSumOp>(powers, axes)),
      peak);
}

/// The product of a shape's entries must remain a size.
static Value reduceProd(NodeImporter &node, Value input,
                        ArrayRef<int64_t> axes) {
  ArrayRef<int64_t> shape = getShape(input);
  if (shape.size() != 1 || shape[0] < 1 || shape[0] > qnn::kMaxRank ||
      axes.empty() || !getElementTypeOrSelf(input).isInteger())
    return node.create<qnn::ReduceProdOp>(input, axes);
  Value product = node.createSlice(input, 0, 0, 1);
  for (int64_t i : llvm::seq<int64_t>(1, shape[0]))
    product =
        node.create<qnn::MulOp>(product, node.createSlice(input, 0, i, i + 1));
  return product;
}

template <Value (*Reduce)(NodeImporter &, Value, ArrayRef<int64_t>)>
static Value importReduction(NodeImporter &node) {
  Value input = node.getInput(0);
  Shape axes = node.resolveAxes(
      node.getConstantInput(1, "axes").value_or(Shape()), getRank(input));
  if (axes.empty() && !node.getInt("noop_with_empty_axes", 0))
    axes = getAxes(0, getRank(input));
  llvm::sort(axes);
  Type type = getElementTypeOrSelf(input);
  if (type.isInteger(1))
    input = node.createCast(input, node.builder.getIntegerType(8, false));
  if (node.hasFailed())
    return nullptr;
  Value result = node.createCast(Reduce(node, input, axes), type);
  return node.getInt("keepdims", 1) ? result : node.createSqueeze(result, axes);
}

template <typename Op>
static Value importArg(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t axis = node.resolveAxis(node.getInt("axis", 0), getRank(input));
  Value result = node.createAs<Op>(node.builder.getI64Type(), input, axis,
                                   node.getInt("select_last_index", 0) != 0);
  return node.getInt("keepdims", 1) ? result : node.createSqueeze(result, axis);
}

static Value importTopK(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t axis = node.resolveAxis(node.getInt("axis", -1), getRank(input));
  // Sorted values also serve a node that leaves their order open.
  return node.createWithResults<qnn::TopKOp>(
      {getElementTypeOrSelf(input), node.builder.getI64Type()}, input,
      node.getInput(1), axis, node.getInt("largest", 1) == 0);
}

template <typename Op>
static Value importCumulative(NodeImporter &node) {
  Value input = node.getInput(0);
  Shape axis = *node.getConstantInput(1, "axis");
  if (axis.size() != 1)
    return node.fail("needs one axis");
  return node.create<Op>(input, node.resolveAxis(axis[0], getRank(input)),
                         node.getInt("exclusive", 0) != 0,
                         node.getInt("reverse", 0) != 0);
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

static int64_t getAxis(NodeImporter &node) {
  return node.resolveAxis(node.getInt("axis", -1), getRank(node.getInput(0)));
}

static Value importSoftmax(NodeImporter &node) {
  return node.create<qnn::SoftmaxOp>(node.getInput(0), getAxis(node));
}

static Value importLogSoftmax(NodeImporter &node) {
  Value input = node.getInput(0);
  Shape axis = {getAxis(node)};
  Value shifted = node.create<qnn::SubOp>(
      input, node.create<qnn::ReduceMaxOp>(input, axis));
  Value total =
      node.create<qnn::ReduceSumOp>(node.create<qnn::ExpOp>(shifted), axis);
  return node.create<qnn::SubOp>(shifted, node.create<qnn::LogOp>(total));
}

static Value importBatchNormalization(NodeImporter &node) {
  // Before opset 14, asking for the statistics is what selects training.
  if (node.getInt("training_mode", 0) ||
      llvm::any_of(llvm::drop_begin(node.node.outputs),
                   [](StringRef name) { return !name.empty(); }))
    return node.fail("is in training mode; export the model for inference");
  return node.create<qnn::BatchNormOp>(
      node.getInput(0), node.getInput(1), node.getInput(2), node.getInput(3),
      node.getInput(4), /*axis=*/1, APFloat(node.getFloat("epsilon", 1e-5f)));
}

/// `1 / sqrt(mean(input^2) + epsilon)`.
static Value createInverseRms(NodeImporter &node, Value input,
                              ArrayRef<int64_t> axes) {
  Value power = node.create<qnn::ReduceMeanOp>(
      node.create<qnn::MulOp>(input, input), axes);
  Value epsilon = node.createScalar(node.getFloat("epsilon", 1e-5f));
  return node.create<qnn::DivOp>(
      node.createScalar(1),
      node.create<qnn::SqrtOp>(node.create<qnn::AddOp>(power, epsilon)));
}

static Value standardize(NodeImporter &node, Value input,
                         ArrayRef<int64_t> axes) {
  Value centred = node.create<qnn::SubOp>(
      input, node.create<qnn::ReduceMeanOp>(input, axes));
  return node.create<qnn::MulOp>(centred,
                                 createInverseRms(node, centred, axes));
}

static Value importLayerNormalization(NodeImporter &node) {
  Value input = node.getInput(0), scale = node.getInput(1);
  int64_t axis = getAxis(node);
  if (node.hasFailed())
    return nullptr;
  if (node.node.outputs.size() > 1) {
    Shape axes = getAxes(axis, getRank(input));
    Value mean = node.create<qnn::ReduceMeanOp>(input, axes);
    node.furtherOutputs = {
        mean,
        createInverseRms(node, node.create<qnn::SubOp>(input, mean), axes)};
  }
  Value bias = node.getInput(2);
  if (!bias)
    bias = node.create<qnn::BroadcastOp>(node.createScalar(0),
                                         node.createShapeOf(scale));
  return node.create<qnn::LayerNormOp>(
      input, scale, bias, axis, APFloat(node.getFloat("epsilon", 1e-5f)));
}

static Value importRmsNormalization(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t axis = getAxis(node);
  if (node.hasFailed())
    return nullptr;
  Value factor = createInverseRms(node, input, getAxes(axis, getRank(input)));
  return node.create<qnn::MulOp>(node.create<qnn::MulOp>(input, factor),
                                 node.getInput(1));
}

static bool hasChannels(NodeImporter &node) {
  if (getRank(node.getInput(0)) < 2)
    node.fail("needs an input with a batch and a channel axis");
  return !node.hasFailed();
}

/// Applies inputs 1 and 2, a scale and a bias per channel.
static Value applyAffine(NodeImporter &node, Value normalized) {
  Shape shape(getRank(node.getInput(0)) - 1, 1);
  shape[0] = getShape(node.getInput(0))[1];
  Value scaled = node.create<qnn::MulOp>(
      normalized, node.createReshape(node.getInput(1), shape));
  return node.create<qnn::AddOp>(scaled,
                                 node.createReshape(node.getInput(2), shape));
}

static Value importInstanceNormalization(NodeImporter &node) {
  Value input = node.getInput(0);
  if (!hasChannels(node))
    return nullptr;
  return applyAffine(node,
                     standardize(node, input, getAxes(2, getRank(input))));
}

static Value importGroupNormalization(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t groups = node.getInt("num_groups", 0);
  if (!hasChannels(node))
    return nullptr;
  int64_t channels = getShape(input)[1];
  if (groups < 1 || (!ShapedType::isDynamic(channels) && channels % groups))
    return node.fail("cannot split its channels into " + Twine(groups) +
                     " groups");
  Value grouped = node.createReshapeTo(
      input, {node.createSize(input, 0), node.createIntegers({groups, -1})});
  return applyAffine(node, node.createReshapeTo(standardize(node, grouped, 2),
                                                node.createShapeOf(input)));
}

/// A slice of zeros stays zeros.
static Value importLpNormalization(NodeImporter &node) {
  Value input = node.getInput(0);
  Shape axis = {getAxis(node)};
  int64_t order = node.getInt("p", 2);
  if (order != 1 && order != 2)
    return node.fail("needs 'p' to be 1 or 2");
  Value norm =
      order == 1
          ? node.create<qnn::ReduceSumOp>(node.create<qnn::AbsOp>(input), axis)
          : reduceL2(node, input, axis);
  Value isZero = node.compare<qnn::EqualOp>(norm, node.createScalar(0));
  return node.create<qnn::DivOp>(
      input, node.createWhere(isZero, node.createScalar(1), norm));
}

static Value importLrn(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t size = node.getInt("size", 0);
  if (!hasChannels(node) || size < 1 || size > 1024)
    return node.fail("needs a 'size' from 1 to 1024");
  Shape low(getRank(input), 0), high = low;
  low[1] = (size - 1) / 2;
  high[1] = size / 2;
  Value squares = node.create<qnn::PadOp>(node.create<qnn::MulOp>(input, input),
                                          low, high, APFloat(0.0));
  Value sum = node.createSlice(squares, 1, size - 1, kToEnd);
  for (int64_t start : llvm::seq(size - 1))
    sum = node.create<qnn::AddOp>(
        sum, node.createSlice(squares, 1, start, start - (size - 1)));
  Value weight = node.createScalar(node.getFloat("alpha", 1e-4f) /
                                   static_cast<double>(size));
  Value base =
      node.create<qnn::AddOp>(node.create<qnn::MulOp>(sum, weight),
                              node.createScalar(node.getFloat("bias", 1)));
  return node.create<qnn::DivOp>(
      input, node.create<qnn::PowOp>(
                 base, node.createScalar(node.getFloat("beta", 0.75f))));
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

template <typename Op>
static Name exportReduction(OpExporter &e, Op op) {
  return op.getAxes().empty()
             ? e.getInput()
             : e.add(e.opType, {e.getInput(), e.g.addIntegers(op.getAxes())});
}

template <typename Op>
static Name exportArg(OpExporter &e, Op op) {
  return e.set("axis", op.getAxisAttr())
      .set("select_last_index", op.getLast())
      .add(e.opType);
}

static Name exportTopK(OpExporter &e, qnn::TopKOp op) {
  return e.set("axis", op.getAxisAttr())
      .set("largest", !op.getSmallest())
      .addWithResults("TopK");
}

static Name exportCumSum(OpExporter &e, qnn::CumSumOp op) {
  return e.set("exclusive", op.getExclusive())
      .set("reverse", op.getReverse())
      .add("CumSum",
           {e.getInput(), e.g.addScalar(static_cast<double>(op.getAxis()),
                                        e.g.attrs.getI64Type())});
}

/// The opset that is exported has no CumProd, so this is a Scan.
static Name exportCumProd(OpExporter &e, qnn::CumProdOp op) {
  int64_t axis = op.getAxisAttr().getInt();
  RankedTensorType type = op.getType(),
                   slice = RankedTensorType::Builder(type).dropDim(axis);
  auto body = std::make_shared<Graph>(e.g.buildBody([&](Graph &graph) {
    Name before = e.g.makeName("product"), factor = e.g.makeName("factor");
    Name after = e.add("Mul", {before, factor});
    graph.inputs = {describePort(before, slice), describePort(factor, slice)};
    graph.outputs = {
        describePort(after, slice),
        describePort(e.add("Identity", op.getExclusive() ? before : after),
                     slice)};
  }));
  Name axes = e.g.addIntegers(axis), zero = e.g.addIntegers(int64_t{0});
  Name ones = e.add("Slice", {e.getInput(), zero, zero, axes});
  ones = e.set("keepdims", 0).add("ReduceProd", {ones, axes});
  Name input = e.getInput();
  Shape direction = {op.getReverse()};
  Name last = e.set("num_scan_inputs", 1)
                  .set("scan_input_axes", Shape{axis})
                  .set("scan_output_axes", Shape{axis})
                  .set("scan_input_directions", direction)
                  .set("scan_output_directions", direction)
                  .add("Scan", {ones, input});
  e.g.graph.nodes.back().graphs["body"] = body;
  return e.g.addOutput(last);
}

static Name exportSoftmax(OpExporter &e, qnn::SoftmaxOp op) {
  return e.set("axis", op.getAxisAttr()).add("Softmax");
}

static Name exportLayerNorm(OpExporter &e, qnn::LayerNormOp op) {
  return e.set("axis", op.getAxisAttr())
      .set("epsilon", op.getEpsilonAttr())
      .add("LayerNormalization");
}

/// ONNX has the channels on axis 1, so any other axis takes plain arithmetic.
static Name exportBatchNorm(OpExporter &e, qnn::BatchNormOp op) {
  int64_t axis = op.getAxisAttr().getInt();
  if (axis == 1)
    return e.set("epsilon", op.getEpsilonAttr()).add("BatchNormalization");
  Shape shape(op.getType().getRank() - axis, 1);
  shape[0] = -1;
  auto align = [&](Value vector) {
    return e.add("Reshape", {e.g.getReal(vector), e.g.addIntegers(shape)});
  };
  Name epsilon =
      e.g.addScalar(op.getEpsilon().convertToDouble(), e.g.attrs.getF32Type());
  Name deviation =
      e.add("Sqrt", e.add("Add", {align(op.getVariance()), epsilon}));
  Name normal = e.add(
      "Div", {e.add("Sub", {e.getInput(), align(op.getMean())}), deviation});
  return e.add("Add", {e.add("Mul", {normal, align(op.getScale())}),
                       align(op.getBias())});
}

ArrayRef<Operator> getReductionOperators() {
  constexpr StringLiteral kPools =
      "Over the spatial axes of an image it is a global pool, with that rule";
  static const Operator operators[] = {
      Operator{"ArgMax", importArg<qnn::ArgMaxOp>}.exporting(
          exportArg<qnn::ArgMaxOp>),
      Operator{"ArgMin", importArg<qnn::ArgMinOp>}.exporting(
          exportArg<qnn::ArgMinOp>),
      Operator{"BatchNormalization", importBatchNormalization, Rule::StaysFloat,
               "Inference only. It folds into a layer before it"}
          .exporting(exportBatchNorm),
      Operator{"CumProd", importCumulative<qnn::CumProdOp>, Rule::StaysFloat,
               "A constant axis"}
          .exporting(exportCumProd),
      Operator{"CumSum", importCumulative<qnn::CumSumOp>, Rule::StaysFloat,
               "A constant axis"}
          .exporting(exportCumSum),
      {"GroupNormalization", importGroupNormalization, Rule::StaysFloat,
       "Opset 21 or later"},
      {"InstanceNormalization", importInstanceNormalization},
      Operator{"LayerNormalization", importLayerNormalization}.exporting(
          exportLayerNorm),
      {"LogSoftmax", importLogSoftmax},
      Operator{"LpNormalization", importLpNormalization}.restorable(),
      {"LRN", importLrn},
      expanded("MeanVarianceNormalization"),
      expanded("ReduceL1"),
      Operator{"ReduceL2", importReduction<reduceL2>, Rule::StaysFloat,
               "Floats only"}
          .restorable(),
      expanded("ReduceLogSum"),
      Operator{"ReduceLogSumExp", importReduction<reduceLogSumExp>,
               Rule::StaysFloat, "Floats only"}
          .restorable(),
      Operator{
          "ReduceMax",
          importReduction<reduceOrPool<qnn::ReduceMaxOp, qnn::GlobalMaxPoolOp>>,
          Rule::StaysFloat, kPools}
          .exporting(exportReduction<qnn::ReduceMaxOp>),
      Operator{"ReduceMean",
               importReduction<
                   reduceOrPool<qnn::ReduceMeanOp, qnn::GlobalAveragePoolOp>>,
               Rule::StaysFloat, kPools}
          .exporting(exportReduction<qnn::ReduceMeanOp>),
      Operator{"ReduceMin", importReduction<reduce<qnn::ReduceMinOp>>}
          .exporting(exportReduction<qnn::ReduceMinOp>),
      Operator{"ReduceProd", importReduction<reduceProd>}.exporting(
          exportReduction<qnn::ReduceProdOp>),
      Operator{"ReduceSum", importReduction<reduce<qnn::ReduceSumOp>>}
          .exporting(exportReduction<qnn::ReduceSumOp>),
      expanded("ReduceSumSquare"),
      Operator{"RMSNormalization", importRmsNormalization}.restorable(),
      Operator{"Softmax", importSoftmax}.exporting(exportSoftmax),
      Operator{"TopK", importTopK, Rule::StaysFloat,
               "The results are always sorted"}
          .exporting(exportTopK),
  };
  return operators;
}

} // namespace qopt::onnxio
