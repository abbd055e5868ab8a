// The ONNX nodes for each qnn op that has no twin. A quantized op is its float
// operator on real views, which is the form that runtimes fuse.

#include "dialects/qnn/ShapeArithmetic.h"
#include "lib/onnx/Barriers.h"
#include "lib/onnx/ExportWeights.h"
#include "lib/onnx/GraphBuilder.h"
#include "lib/onnx/Operators.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt::onnxio {
namespace {

using qnn::QuantParams;
using Name = GraphBuilder::Name;

/// Reads the shape from a thin slice. OpenVINO moves a plain Shape up to the
/// layer before it, and then gives that layer's channels all the same bias.
Name addShape(GraphBuilder &g, Value value) {
  ArrayRef<int64_t> shape = qnn::getTensorType(value).getShape();
  const int64_t *longest = llvm::max_element(shape);
  if (!g.hasConversions() || isa<BlockArgument>(value) || shape.empty() ||
      *longest <= 1)
    return g.addNode("Shape", g.getEither(value));
  int64_t axis = longest - shape.begin();
  Shape factors(shape.size(), 1);
  factors[axis] = *longest;
  Name slice =
      g.addNode("Slice", {g.getEither(value), g.addIntegers(int64_t{0}),
                          g.addIntegers(1), g.addIntegers(axis)});
  return g.addNode("Mul", {g.addNode("Shape", slice), g.addIntegers(factors)});
}

/// Whether `value` holds rows of an int8 table, which only casts to f32 read.
bool isCastRows(Value value) {
  auto gather = value.getDefiningOp<qnn::GatherOp>();
  return gather && qnn::getConstant(gather.getInput()) &&
         gather.getType().getElementType().isSignlessInteger(8) &&
         llvm::all_of(value.getUsers(), [](Operation *user) {
           auto cast = dyn_cast<qnn::CastOp>(user);
           return cast && cast.getType().getElementType().isF32();
         });
}

class OpExporter {
public:
  OpExporter(GraphBuilder &g, Operation *op) : g(g), op(op) {}

  /// Each returns the real view of the op's result.
  Name build(qnn::ArgMaxOp op);
  Name build(qnn::AveragePoolOp op);
  Name build(qnn::BatchNormOp op);
  Name build(qnn::CastOp op);
  Name build(qnn::ClipOp op);
  Name build(qnn::ConcatOp op);
  Name build(qnn::ConvOp op);
  Name build(qnn::CumSumOp op);
  Name build(qnn::DenseOp op);
  Name build(qnn::DynamicReshapeOp op);
  Name build(qnn::DynamicSliceOp op);
  Name build(qnn::ExtendOp op);
  Name build(qnn::GatherElementsOp op);
  Name build(qnn::GatherNdOp op);
  Name build(qnn::GatherOp op);
  Name build(qnn::GeluOp op);
  Name build(qnn::LayerNormOp op);
  Name build(qnn::MatMulOp op);
  Name build(qnn::MaxPoolOp op);
  Name build(qnn::PadOp op);
  Name build(qnn::ReluOp op);
  Name build(qnn::ReshapeOp op);
  Name build(qnn::ResizeOp op);
  Name build(qnn::SliceOp op);
  Name build(qnn::SoftmaxOp op);
  Name build(qnn::TransposeOp op);
  Name build(qnn::WhereOp op);
  Name reduce(StringRef opType);
  Name buildTwin(StringRef opType);
  /// The real view of the first operand.
  Name getInput() {
    Name real = g.getReal(op->getOperand(0));
    return needsBarrierBefore(op, g.traits) ? addBarrier(g, real) : real;
  }

private:
  OpExporter &set(StringRef name, int64_t value) {
    return set(name, g.attrs.getI64IntegerAttr(value));
  }
  OpExporter &set(StringRef name, StringRef value) {
    return set(name, g.attrs.getStringAttr(value));
  }
  OpExporter &set(StringRef name, const Shape &values) {
    return set(name, g.attrs.getDenseI64ArrayAttr(values));
  }
  OpExporter &set(StringRef name, Attribute value) {
    attributes.set(name, value);
    return *this;
  }
  /// Takes the attributes that were set.
  Name add(StringRef opType, ArrayRef<Name> inputs) {
    return g.addNode(opType, inputs, std::exchange(attributes, {}));
  }
  /// On the op's own operands.
  Name add(StringRef opType) {
    SmallVector<Name> inputs = {getInput()};
    for (Value operand : op->getOperands().drop_front())
      inputs.push_back(g.getReal(operand));
    return add(opType, inputs);
  }
  Name getUnrounded(Value value);
  Name addStoredValue(const APFloat &stored);
  Name getBias(qnn::ContractionOpInterface layer);
  Name getTargetOfAllAxes(qnn::ResizeOp op);
  OpExporter &setWindow();
  Name slice(const Name &starts, const Name &ends, ArrayRef<int64_t> axes,
             std::optional<ArrayRef<int64_t>> steps);

  GraphBuilder &g;
  Operation *op;
  NamedAttrList attributes;
};

//===----------------------------------------------------------------------===//
// Layers and pools
//===----------------------------------------------------------------------===//

OpExporter &OpExporter::setWindow() {
  qnn::Window window = cast<qnn::WindowOpInterface>(op).getGeometry();
  window.padsBefore.append(window.padsAfter);
  set("kernel_shape", window.sizes)
      .set("strides", window.strides)
      .set("pads", window.padsBefore);
  if (!llvm::all_of(window.dilations, [](int64_t step) { return step == 1; }))
    set("dilations", window.dilations);
  return window.ceilMode ? set("ceil_mode", 1) : *this;
}

/// TensorRT dequantizes only 8-bit tensors, so its symmetric layers get floats.
Name OpExporter::getBias(qnn::ContractionOpInterface layer) {
  Value bias = layer.getBias();
  if (!bias)
    return "";
  ElementsAttr stored = qnn::getConstant(bias);
  if (!stored || !qnn::isQuantized(bias.getType()) ||
      !QuantParams::of(layer.getInput()).isSymmetric())
    return g.getReal(bias);
  QuantParams params = QuantParams::of(bias);
  qnn::IntegerView steps(stored, !params.isSigned);
  std::vector<float> values;
  for (int64_t i : llvm::seq(stored.getNumElements()))
    values.push_back(static_cast<float>(
        static_cast<double>(steps[i] - params.getZeroPoint(i)) *
        params.getScale(i)));
  return g.addConstant(
      qnn::makeElements(qnn::getTensorType(bias).clone(g.attrs.getF32Type()),
                        values),
      "_bias");
}

Name OpExporter::build(qnn::ConvOp op) {
  SmallVector<Name> inputs = {getInput(), exportWeights(g, op), getBias(op)};
  return setWindow().set("group", op.getNumGroups()).add("Conv", inputs);
}

/// A MatMul and an Add would be shorter, but ONNX Runtime rewrites those into a
/// Gemm that it then runs in float.
Name OpExporter::build(qnn::DenseOp op) {
  RankedTensorType type = op.getInput().getType();
  Name rows = getInput();
  if (type.getRank() != 2) {
    bool movesBytes = hasReadableBytes(op.getInput());
    rows = set("axis", type.getRank() - 1)
               .add("Flatten", movesBytes ? g.getStored(op.getInput()) : rows);
    if (qnn::isQuantized(type)) {
      QuantParams params = QuantParams::of(type);
      rows = g.dequantize(movesBytes ? rows : g.quantize(rows, params), params);
    }
  }
  SmallVector<Name> inputs = {rows, exportWeights(g, op), getBias(op)};
  Name product = set("transB", 1).add("Gemm", inputs);
  if (type.getRank() == 2)
    return product;

  Name shape;
  if (op.getType().hasStaticShape()) {
    shape = g.addIntegers(op.getType().getShape());
  } else {
    Name outer = set("end", -1).add("Shape", g.getEither(op.getInput()));
    Name inner = ShapedType::isDynamic(op.getType().getShape().back())
                     ? set("start", 1).add("Shape", product)
                     : g.addIntegers(op.getType().getShape().back());
    shape = set("axis", 0).add("Concat", {outer, inner});
  }
  return set("allowzero", 1).add("Reshape", {product, shape});
}

Name OpExporter::build(qnn::MatMulOp op) {
  return add("MatMul", {getInput(), exportWeights(g, op)});
}

Name OpExporter::build(qnn::MaxPoolOp) { return setWindow().add("MaxPool"); }

Name OpExporter::build(qnn::AveragePoolOp op) {
  return setWindow()
      .set("count_include_pad", op.getCountPads())
      .add("AveragePool");
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

/// What was rounded to give `value`, if only this op reads it. An op that
/// selects values gives the same result on that, and then fuses with its
/// source.
Name OpExporter::getUnrounded(Value value) {
  Operation *source = value.getDefiningOp();
  bool isRounded =
      isa_and_present<qnn::QuantizeOp, qnn::RequantizeOp>(source) &&
      value.hasOneUse();
  return g.getReal(isRounded ? source->getOperand(0) : value);
}

/// The real value of one of the op's attributes.
Name OpExporter::addStoredValue(const APFloat &stored) {
  Type type = op->getResult(0).getType();
  if (!qnn::isQuantized(type))
    return g.addScalar(stored.convertToDouble(), getPlainType(type));
  QuantParams params = QuantParams::of(type);
  std::vector<float> values;
  for (auto [scale, zeroPoint] : llvm::zip(params.scales, params.zeroPoints))
    values.push_back(static_cast<float>(
        (stored.convertToDouble() - static_cast<double>(zeroPoint)) * scale));
  return g.addChannelValues(values, params.axis,
                            cast<ShapedType>(type).getRank());
}

Name OpExporter::build(qnn::ReluOp op) {
  return add("Relu", getUnrounded(op.getInput()));
}

Name OpExporter::build(qnn::ClipOp op) {
  Name input = getUnrounded(op.getInput());
  Name min = addStoredValue(op.getMin()), max = addStoredValue(op.getMax());
  if (qnn::isPerAxis(op.getType()))
    return add("Min", {add("Max", {input, min}), max});
  return add("Clip", {input, min, max});
}

Name OpExporter::build(qnn::CastOp op) {
  if (g.traits.isSymmetric && isCastRows(op.getInput()))
    return getInput();
  return g.addCast(getInput(), op.getType().getElementType());
}

Name OpExporter::build(qnn::GeluOp op) {
  return set("approximate", op.getApproximate() ? "tanh" : "none").add("Gelu");
}

/// ONNX Runtime has no Where for booleans and most narrow integers.
Name OpExporter::build(qnn::WhereOp op) {
  Type type = op.getType().getElementType();
  if (!type.isInteger() || type.getIntOrFloatBitWidth() >= 32)
    return add("Where");
  auto widen = [&](Value value) {
    return g.addCast(g.getReal(value), g.attrs.getI32Type());
  };
  return g.addCast(
      add("Where", {getInput(), widen(op.getIfTrue()), widen(op.getIfFalse())}),
      type);
}

Name OpExporter::buildTwin(StringRef opType) {
  for (StringAttr name : op->getName().getAttributeNames())
    if (auto value = op->getAttrOfType<FloatAttr>(name))
      set(name, value);
  return add(opType);
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

Name OpExporter::build(qnn::ReshapeOp op) {
  Shape shape(op.getType().getShape());
  llvm::replace(shape, ShapedType::kDynamic, int64_t{-1});
  if (llvm::is_contained(shape, 0))
    set("allowzero", 1);
  return add("Reshape", {getInput(), g.addIntegers(shape)});
}

Name OpExporter::build(qnn::DynamicReshapeOp op) {
  return set("allowzero", op.getAllowZero()).add("Reshape");
}

Name OpExporter::build(qnn::TransposeOp op) {
  return op.getPermutation().empty()
             ? getInput()
             : set("perm", op.getPermutationAttr()).add("Transpose");
}

/// A quantized concat changes scales itself, but a layer needs its own
/// rounding.
Name OpExporter::build(qnn::ConcatOp op) {
  auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    auto requantize = input.getDefiningOp<qnn::RequantizeOp>();
    bool wasRounded =
        requantize && QuantParams::of(requantize.getInput()).width < 32;
    return wasRounded ? getUnrounded(input) : g.getReal(input);
  });
  return set("axis", op.getAxisAttr()).add("Concat", inputs);
}

Name OpExporter::slice(const Name &starts, const Name &ends,
                       ArrayRef<int64_t> axes,
                       std::optional<ArrayRef<int64_t>> steps) {
  return add("Slice", {getInput(), starts, ends, g.addIntegers(axes),
                       steps ? g.addIntegers(*steps) : ""});
}

Name OpExporter::build(qnn::SliceOp op) {
  Name starts = g.addIntegers(op.getStarts());
  return slice(starts, g.addIntegers(op.getEnds()), op.getAxes(),
               op.getSteps());
}

Name OpExporter::build(qnn::DynamicSliceOp op) {
  return slice(g.getReal(op.getStarts()), g.getReal(op.getEnds()), op.getAxes(),
               op.getSteps());
}

Name OpExporter::build(qnn::PadOp op) {
  Shape amounts(op.getLow());
  llvm::append_range(amounts, op.getHigh());
  return add("Pad", {getInput(), g.addIntegers(amounts),
                     addStoredValue(op.getFill())});
}

Name OpExporter::build(qnn::ExtendOp op) {
  return set("mode", stringifyEnum(op.getMode()))
      .add("Pad", {getInput(), g.getReal(op.getAmounts()),
                   addStoredValue(op.getFill()), g.addIntegers(op.getAxes())});
}

/// The sizes or factors, with an entry for each axis in turn.
Name OpExporter::getTargetOfAllAxes(qnn::ResizeOp op) {
  int64_t rank = op.getType().getRank();
  Shape order = getAxes(0, rank);
  if (Shape(op.getAxes()) == order)
    return g.getReal(op.getTarget());
  bool hasFactors = op.getTarget().getType().getElementType().isF32();
  std::vector<float> factors(rank, 1);
  if (hasFactors && qnn::isKnown(op.getTarget())) {
    for (auto [axis, factor] : llvm::zip(op.getAxes(), op.getFactors()))
      factors[axis] = static_cast<float>(factor);
    return g.addChannelValues(factors, 0, 1);
  }
  if (!hasFactors && op.getType().hasStaticShape() &&
      op.getAspect() == qnn::AspectPolicy::Stretch)
    return g.addIntegers(op.getType().getShape());
  for (auto [i, axis] : llvm::enumerate(op.getAxes()))
    order[axis] = rank + static_cast<int64_t>(i);
  Name unchanged = hasFactors ? g.addChannelValues(factors, 0, 1)
                              : addShape(g, op.getInput());
  Name both =
      set("axis", 0).add("Concat", {unchanged, g.getReal(op.getTarget())});
  return add("Gather", {both, g.addIntegers(order)});
}

/// ONNX Runtime ignores `axes` as it changes the layout, so that is set only
/// where an aspect ratio depends on it.
Name OpExporter::build(qnn::ResizeOp op) {
  int64_t rank = op.getType().getRank();
  bool hasFactors = op.getTarget().getType().getElementType().isF32();
  bool needsAxes = !hasFactors &&
                   op.getAspect() != qnn::AspectPolicy::Stretch &&
                   static_cast<int64_t>(op.getAxes().size()) < rank;
  Name region,
      target = needsAxes ? g.getReal(op.getTarget()) : getTargetOfAllAxes(op);
  if (std::optional<ArrayRef<float>> bounds = op.getRegion()) {
    std::vector<float> all(rank, 0);
    all.resize(2 * rank, 1);
    for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
      all[axis] = (*bounds)[i];
      all[rank + axis] = (*bounds)[op.getAxes().size() + i];
    }
    region = g.addChannelValues(needsAxes ? *bounds : ArrayRef(all), 0, 1);
  }
  if (needsAxes)
    set("axes", op.getAxesAttr());
  set("mode", stringifyEnum(op.getMode()))
      .set("coordinate_transformation_mode", stringifyEnum(op.getCoordinates()))
      .set("nearest_mode", stringifyEnum(op.getNearest()))
      .set("keep_aspect_ratio_policy", stringifyEnum(op.getAspect()))
      .set("antialias", op.getAntialias())
      .set("exclude_outside", op.getExcludeOutside())
      .set("cubic_coeff_a", op.getCubicCoeffAAttr())
      .set("extrapolation_value", op.getExtrapolationValueAttr());
  if (hasFactors)
    return add("Resize", {getInput(), region, target});
  return add("Resize", {getInput(), region, "", target});
}

Name OpExporter::build(qnn::GatherOp op) {
  Name source = getInput();
  // TensorRT must dequantize a table first. Others would do so in every run.
  if (g.traits.isSymmetric && isCastRows(op))
    source =
        g.dequantize(source, QuantParams::perTensor(8, /*isSigned=*/true, 1));
  return set("axis", op.getAxisAttr())
      .add("Gather", {source, g.getReal(op.getIndices())});
}

Name OpExporter::build(qnn::GatherElementsOp op) {
  return set("axis", op.getAxisAttr()).add("GatherElements");
}

Name OpExporter::build(qnn::GatherNdOp op) {
  Name indices = g.getReal(op.getIndices());
  if (!op.getIndices().getType().getElementType().isInteger(64))
    indices = g.addCast(indices, g.attrs.getI64Type());
  return set("batch_dims", op.getBatchDimsAttr())
      .add("GatherND", {getInput(), indices});
}

//===----------------------------------------------------------------------===//
// Reductions and norms
//===----------------------------------------------------------------------===//

Name OpExporter::reduce(StringRef opType) {
  ArrayRef<int64_t> axes = op->getAttrOfType<DenseI64ArrayAttr>("axes");
  return axes.empty() ? getInput()
                      : add(opType, {getInput(), g.addIntegers(axes)});
}

Name OpExporter::build(qnn::ArgMaxOp op) {
  return set("axis", op.getAxisAttr())
      .set("select_last_index", op.getLast())
      .add("ArgMax");
}

Name OpExporter::build(qnn::CumSumOp op) {
  return set("exclusive", op.getExclusive())
      .set("reverse", op.getReverse())
      .add("CumSum", {getInput(), g.addScalar(static_cast<double>(op.getAxis()),
                                              g.attrs.getI64Type())});
}

Name OpExporter::build(qnn::SoftmaxOp op) {
  return set("axis", op.getAxisAttr()).add("Softmax");
}

Name OpExporter::build(qnn::LayerNormOp op) {
  return set("axis", op.getAxisAttr())
      .set("epsilon", op.getEpsilonAttr())
      .add("LayerNormalization");
}

/// ONNX has the channels on axis 1, so any other axis takes plain arithmetic.
Name OpExporter::build(qnn::BatchNormOp op) {
  int64_t axis = op.getAxisAttr().getInt();
  if (axis == 1)
    return set("epsilon", op.getEpsilonAttr()).add("BatchNormalization");
  Shape shape(op.getType().getRank() - axis, 1);
  shape[0] = -1;
  auto align = [&](Value vector) {
    return add("Reshape", {g.getReal(vector), g.addIntegers(shape)});
  };
  Name epsilon =
      g.addScalar(op.getEpsilon().convertToDouble(), g.attrs.getF32Type());
  Name deviation = add("Sqrt", add("Add", {align(op.getVariance()), epsilon}));
  Name normal =
      add("Div", {add("Sub", {getInput(), align(op.getMean())}), deviation});
  return add("Add",
             {add("Mul", {normal, align(op.getScale())}), align(op.getBias())});
}

/// Handles the ops that work on stored integers. False for any other.
bool exportStored(GraphBuilder &g, Operation *op) {
  Value result = op->getResult(0);
  if (auto constant = dyn_cast<qnn::ConstantOp>(op))
    g.setStored(result, g.addConstant(qnn::retypeElements(
                                          constant.getValue(),
                                          constant.getType().clone(getPlainType(
                                              constant.getType()))),
                                      ""));
  else if (isa<qnn::ReinterpretOp>(op))
    g.setStored(result, g.getStored(op->getOperand(0)));
  else if (isa<qnn::ShapeOfOp>(op))
    g.setStored(result, addShape(g, op->getOperand(0)));
  else
    return false;
  return true;
}

} // namespace

LogicalResult exportOp(GraphBuilder &g, Operation *op) {
  if (auto window = dyn_cast<qnn::WindowOpInterface>(op);
      window && !window.getGeometry().channelsFirst)
    return op->emitOpError(
        "is channels-last; run qopt-to-qdq before exporting");
  if (exportStored(g, op))
    return success();
  size_t numNodes = g.graph.nodes.size();
  OpExporter exporter(g, op);
  Name real =
      llvm::TypeSwitch<Operation *, Name>(op)
          .Case<qnn::QuantizeOp, qnn::DequantizeOp, qnn::RequantizeOp>(
              [&](auto) { return exporter.getInput(); })
          .Case<qnn::ArgMaxOp, qnn::AveragePoolOp, qnn::BatchNormOp,
                qnn::CastOp, qnn::ClipOp, qnn::ConcatOp, qnn::ConvOp,
                qnn::CumSumOp, qnn::DenseOp, qnn::DynamicReshapeOp,
                qnn::DynamicSliceOp, qnn::ExtendOp, qnn::GatherElementsOp,
                qnn::GatherNdOp, qnn::GatherOp, qnn::GeluOp, qnn::LayerNormOp,
                qnn::MatMulOp, qnn::MaxPoolOp, qnn::PadOp, qnn::ReluOp,
                qnn::ReshapeOp, qnn::ResizeOp, qnn::SliceOp, qnn::SoftmaxOp,
                qnn::TransposeOp, qnn::WhereOp>(
              [&](auto known) { return exporter.build(known); })
          .Case([&](qnn::ReduceMaxOp) { return exporter.reduce("ReduceMax"); })
          .Case(
              [&](qnn::ReduceMeanOp) { return exporter.reduce("ReduceMean"); })
          .Case([&](qnn::ReduceMinOp) { return exporter.reduce("ReduceMin"); })
          .Case([&](qnn::ReduceSumOp) { return exporter.reduce("ReduceSum"); })
          .Default([&](Operation *) {
            const Operator *twin = findTwin(op->getName());
            return twin ? exporter.buildTwin(twin->opType) : Name();
          });
  if (real.empty())
    return op->emitOpError("has no ONNX form");
  if (needsBarrierAfter(op, g.traits))
    real = addBarrier(g, real);
  // The result may instead be a view of an operand, which others share.
  bool isOwn = g.graph.nodes.size() > numNodes &&
               g.graph.nodes.back().name == real &&
               g.graph.nodes.back().opType != "DequantizeLinear";
  g.setReal(op->getResult(0), isOwn ? g.nameLastNode() : real);
  return success();
}

} // namespace qopt::onnxio
