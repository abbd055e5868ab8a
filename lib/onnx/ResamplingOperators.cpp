// ONNX operators that change the resolution of an image.

#include "dialects/qnn/Limits.h"
#include "lib/onnx/Operators.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace qopt::onnxio {

//===----------------------------------------------------------------------===//
// Resize
//===----------------------------------------------------------------------===//

/// Exporters pass an empty tensor for an omitted input.
static Value getUnlessEmpty(NodeImporter &node, size_t index) {
  Value input = node.getParameter(index);
  return input && !llvm::is_contained(getShape(input), 0) ? input : nullptr;
}

/// Before opset 11, shrinking rounds up and enlarging rounds down.
static qnn::NearestMode getOldNearestMode(NodeImporter &node, Value target) {
  SmallVector<double> factors = qnn::getKnownNumbers(target);
  bool shrinks = llvm::any_of(factors, [](double x) { return x < 1; });
  if (shrinks && llvm::any_of(factors, [](double x) { return x > 1; }))
    node.fail("shrinks one axis and enlarges another, which needs opset 11");
  return shrinks ? qnn::NearestMode::Ceil : qnn::NearestMode::Floor;
}

static Value importResize(NodeImporter &node) {
  Value input = node.getInput(0);
  Value factors = getUnlessEmpty(node, 2), sizes = getUnlessEmpty(node, 3);
  if (!factors == !sizes)
    return node.fail("needs either 'scales' or 'sizes'");
  Value target = factors ? factors : sizes;
  if (getRank(target) != 1)
    return node.fail("needs a vector of scales or sizes");
  Shape axes = node.resolveAxes(
      node.getInts("axes").value_or(getAxes(0, getRank(input))),
      getRank(input));

  auto mode = node.getEnum<qnn::Interpolation>("mode", "nearest");
  auto nearest =
      node.getEnum<qnn::NearestMode>("nearest_mode", "round_prefer_floor");
  auto coordinates = qnn::Coordinates::HalfPixel;
  constexpr StringLiteral kCoordinates = "coordinate_transformation_mode";
  if (node.opset < 11) {
    coordinates = qnn::Coordinates::Asymmetric;
    if (mode == qnn::Interpolation::Nearest)
      nearest = getOldNearestMode(node, target);
  } else if (node.getString(kCoordinates, "") == "tf_half_pixel_for_nn" &&
             mode == qnn::Interpolation::Nearest &&
             nearest == qnn::NearestMode::Floor) {
    nearest = qnn::NearestMode::RoundPreferCeil;
  } else {
    coordinates = node.getEnum<qnn::Coordinates>(kCoordinates, "half_pixel");
  }

  DenseF32ArrayAttr region;
  if (coordinates == qnn::Coordinates::Crop) {
    Value bounds = node.getParameter(1);
    if (!bounds || !qnn::isKnown(bounds))
      return node.fail("needs a constant 'roi'");
    region = node.builder.getDenseF32ArrayAttr(
        llvm::to_vector_of<float>(qnn::getKnownNumbers(bounds)));
  }

  Type type = getElementTypeOrSelf(input);
  if (mode != qnn::Interpolation::Nearest || region)
    input = node.createCast(input, node.builder.getF32Type());
  Value result = node.create<qnn::ResizeOp>(
      input, target, ArrayRef(axes), mode, coordinates, nearest,
      node.getEnum<qnn::AspectPolicy>("keep_aspect_ratio_policy", "stretch"),
      region, node.getInt("antialias", 0) != 0,
      node.getInt("exclude_outside", 0) != 0,
      APFloat(node.getFloat("cubic_coeff_a", -0.75f)),
      APFloat(node.getFloat("extrapolation_value", 0)));
  return node.createCast(result, type);
}

//===----------------------------------------------------------------------===//
// Shuffles between channels and space
//===----------------------------------------------------------------------===//

static int64_t getBlockSize(NodeImporter &node) {
  int64_t size = node.getInt("blocksize", 0);
  if (getRank(node.getInput(0)) != 4 || size < 1 || size > 1 << 15)
    node.fail("needs an input of rank 4 and a 'blocksize' from 1 to 2^15");
  return size;
}

// Both work channels-last, so that their transposes cancel the layers'.

static Value importDepthToSpace(NodeImporter &node) {
  int64_t size = getBlockSize(node);
  StringRef mode = node.getString("mode", "DCR");
  if (mode != "DCR" && mode != "CRD")
    return node.fail("has the unknown mode '" + mode + "'");
  Value image = node.createTranspose(node.getInput(0), {0, 2, 3, 1});
  constexpr int64_t kRest = ShapedType::kDynamic;
  Value blocks = mode == "DCR"
                     ? node.createTranspose(
                           node.createSplitAxis(image, 3, {size, size, kRest}),
                           {0, 1, 3, 2, 4, 5})
                     : node.createTranspose(
                           node.createSplitAxis(image, 3, {kRest, size, size}),
                           {0, 1, 4, 2, 5, 3});
  return node.createTranspose(
      node.createRegrouped(blocks, {{0}, {1, 2}, {3, 4}, {5}}), {0, 3, 1, 2});
}

static Value importSpaceToDepth(NodeImporter &node) {
  Shape parts = {ShapedType::kDynamic, getBlockSize(node)};
  Value image = node.createTranspose(node.getInput(0), {0, 2, 3, 1});
  Value blocks = node.createTranspose(
      node.createSplitAxis(node.createSplitAxis(image, 2, parts), 1, parts),
      {0, 1, 3, 2, 4, 5});
  return node.createTranspose(
      node.createRegrouped(blocks, {{0}, {1}, {2}, {3, 4, 5}}), {0, 3, 1, 2});
}

//===----------------------------------------------------------------------===//
// ConvTranspose
//===----------------------------------------------------------------------===//

namespace {
/// Outputs that are a stride apart use the same taps. So a transposed
/// convolution is a plain one with a set of filters for each phase, whose
/// results are interleaved. That runs on the usual kernels and, unlike
/// spreading out the input, multiplies few zeros.
class PhasedConv {
public:
  explicit PhasedConv(NodeImporter &node);
  Value build();

private:
  int64_t getExtent(int64_t i) const {
    return (shape[i + 2] - 1) * dilations[i] + 1;
  }
  int64_t getNumTaps(int64_t i) const {
    return llvm::divideCeilSigned(getExtent(i), strides[i]);
  }
  Shape readCrops();
  Value arrangeWeights(Value weights, double zero);
  Value arrangeWeights();
  Value arrangeBias();
  Value interleave(Value phases);

  NodeImporter &node;
  /// Of the weights: input channels, output channels per group, window.
  ArrayRef<int64_t> shape;
  int64_t rank, groups;
  Shape strides, dilations;
};
} // namespace

PhasedConv::PhasedConv(NodeImporter &node)
    : node(node), shape(getShape(node.getInput(1))),
      rank(getRank(node.getInput(1)) - 2), groups(node.getInt("group", 1)) {
  if (rank < 1 || rank > 3 || getRank(node.getInput(0)) != rank + 2 ||
      *llvm::min_element(shape) < 1 || groups < 1 || shape[0] % groups != 0) {
    node.fail("cannot apply weights of shape " + qnn::formatShape(shape) +
              " in " + Twine(groups) + " groups to " +
              qnn::formatShape(getShape(node.getInput(0))));
    return;
  }
  strides = readWindowList(node, "strides", Shape(rank, 1), 1);
  dilations = readWindowList(node, "dilations", Shape(rank, 1), 1);
  if (qnn::countElements(shape) * qnn::countElements(strides) *
          qnn::countElements(dilations) >
      0x1p40)
    node.fail("has huge strides or dilations");
}

/// What to drop before each axis of the full result, then after each.
Shape PhasedConv::readCrops() {
  Shape extra = readWindowList(node, "output_padding", Shape(rank, 0), 0);
  Shape crops = readWindowList(node, "pads", Shape(2 * rank, 0), 0);
  StringRef mode = node.getString("auto_pad", "NOTSET");
  std::optional<Shape> sizes = node.getInts("output_shape");
  if (sizes)
    sizes = readWindowList(node, "output_shape",
                           Shape(std::max<size_t>(sizes->size(), rank)), 0);
  for (int64_t i = 0; i < rank && !node.hasFailed(); ++i) {
    if (sizes || mode.starts_with("SAME")) {
      int64_t input = getShape(node.getInput(0))[i + 2];
      int64_t total = extra[i] + getExtent(i) - strides[i];
      if (sizes && (ShapedType::isDynamic(input) || input > INT32_MAX))
        node.fail("needs a fixed input size for 'output_shape'");
      else if (sizes)
        total += input * strides[i] - sizes->end()[i - rank];
      crops[i] = std::max<int64_t>(total + (mode != "SAME_UPPER"), 0) / 2;
      crops[rank + i] = total - crops[i];
    }
    crops[rank + i] += getNumTaps(i) * strides[i] - getExtent(i) - extra[i];
  }
  return crops;
}

/// Gives filters ordered by group, phase and output channel.
Value PhasedConv::arrangeWeights(Value weights, double zero) {
  weights = node.createSplitAxis(weights, 0, {groups, ShapedType::kDynamic});
  Shape phases, taps;
  for (int64_t i : llvm::seq(rank)) {
    int64_t axis = 3 + 2 * i;
    auto padTo = [&](int64_t padded, int64_t size) {
      if (node.hasFailed())
        return;
      Shape none(getRank(weights), 0), after = none;
      after[padded] = std::max<int64_t>(0, size - getShape(weights)[padded]);
      weights = node.create<qnn::PadOp>(weights, none, after, APFloat(zero));
    };
    weights = node.createUnsqueeze(weights, axis + 1);
    padTo(axis + 1, dilations[i]);
    if (node.hasFailed())
      return nullptr;
    Shape merged(getShape(weights));
    merged[axis] *= dilations[i];
    merged.erase(merged.begin() + axis + 1);
    weights = node.createSlice(node.createReshape(weights, merged), axis, 0,
                               getExtent(i));
    padTo(axis, getNumTaps(i) * strides[i]);
    weights = node.createSplitAxis(weights, axis, {getNumTaps(i), strides[i]});
    weights = node.createSlice(weights, axis, -1, INT64_MIN,
                               node.builder.getDenseI64ArrayAttr(-1));
    taps.push_back(axis);
    phases.push_back(axis + 1);
  }
  Shape order = {0};
  llvm::append_range(order,
                     llvm::concat<const int64_t>(phases, Shape{2, 1}, taps));
  SmallVector<Shape> merged = {getAxes(0, rank + 2)};
  for (int64_t axis : getAxes(rank + 2, 2 * rank + 3))
    merged.push_back({axis});
  return node.createRegrouped(node.createTranspose(weights, order), merged);
}

/// Quantized weights are arranged as integers, so that they stay quantized.
Value PhasedConv::arrangeWeights() {
  auto dequantize = node.getInput(1).getDefiningOp<qnn::DequantizeOp>();
  if (!dequantize)
    return arrangeWeights(node.getInput(1), 0);
  qnn::QuantParams params = qnn::QuantParams::of(dequantize.getInput());
  if (params.axis.value_or(1) != 1 || !llvm::all_equal(params.zeroPoints)) {
    node.warn("runs in float, as its weights need one zero point and scales by "
              "output channel");
    return arrangeWeights(node.getInput(1), 0);
  }
  Value stored = arrangeWeights(node.createStored(dequantize.getInput()),
                                static_cast<double>(params.getZeroPoint()));
  if (stored && params.axis) {
    for (int64_t filter : llvm::seq(shape[1], getShape(stored)[0]))
      params.scales.push_back(double{params.scales[filter % shape[1]]});
    params.zeroPoints.resize(params.scales.size(), params.getZeroPoint());
    params.axis = 0;
  }
  return node.createDequantize(stored, params);
}

Value PhasedConv::arrangeBias() {
  if (!node.getInput(2))
    return nullptr;
  Value perPhase = node.create<qnn::BroadcastOp>(
      node.createReshape(node.getInput(2), {groups, 1, shape[1]}),
      node.createIntegers({computeProduct(strides), 1}));
  return node.createRegrouped(perPhase, {{0, 1, 2}});
}

Value PhasedConv::interleave(Value phases) {
  Shape parts = {groups}, order = {0};
  parts.append(strides);
  parts.push_back(shape[1]);
  SmallVector<Shape> merged = {{0}};
  for (int64_t i : llvm::seq(rank)) {
    order.append({1 + i, rank + 2 + i});
    merged.push_back({2 * i + 1, 2 * i + 2});
  }
  order.append({rank + 1, 2 * rank + 2});
  merged.push_back({2 * rank + 1, 2 * rank + 2});
  // Channels-last, so that the transposes cancel those of the layers.
  Shape toLast = qnn::getChannelsLastPermutation(rank + 2);
  Value split = node.createSplitAxis(node.createTranspose(phases, toLast),
                                     rank + 1, parts);
  return node.createTranspose(
      node.createRegrouped(node.createTranspose(split, order), merged),
      invertPermutationVector(toLast));
}

Value PhasedConv::build() {
  Shape crops = node.hasFailed() ? Shape() : readCrops();
  if (node.hasFailed())
    return nullptr;
  // Each step of padding that is left out saves cropping one stride.
  Shape pads, ends;
  for (auto [side, crop] : llvm::enumerate(crops)) {
    int64_t i = static_cast<int64_t>(side) % rank;
    int64_t saved =
        std::min(llvm::divideFloorSigned(crop, strides[i]), getNumTaps(i) - 1);
    pads.push_back(getNumTaps(i) - 1 - saved);
    crop -= saved * strides[i];
  }
  for (int64_t crop : ArrayRef(crops).take_back(rank))
    ends.push_back(crop == 0 ? kToEnd : -crop);

  Value weights = arrangeWeights();
  Value result = node.create<qnn::ConvOp>(
      node.getInput(0), weights, arrangeBias(), nullptr, nullptr,
      node.builder.getDenseI64ArrayAttr(pads),
      groups == 1 ? nullptr : node.builder.getI64IntegerAttr(groups),
      /*channels_first=*/true);
  if (computeProduct(strides) > 1)
    result = interleave(result);
  if (llvm::all_of(crops, std::logical_not<>()))
    return result;
  return node.createSlice(result, getAxes(2, rank + 2),
                          ArrayRef(crops).take_front(rank), ends);
}

static Value importConvTranspose(NodeImporter &node) {
  return PhasedConv(node).build();
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

/// The sizes or factors, with an entry for each axis in turn.
static Name getTargetOfAllAxes(OpExporter &e, qnn::ResizeOp op) {
  int64_t rank = op.getType().getRank();
  Shape order = getAxes(0, rank);
  if (Shape(op.getAxes()) == order)
    return e.g.getReal(op.getTarget());
  bool hasFactors = !op.hasSizes();
  std::vector<float> factors(rank, 1);
  if (hasFactors && qnn::isKnown(op.getTarget())) {
    for (auto [axis, factor] : llvm::zip(op.getAxes(), op.getFactors()))
      factors[axis] = static_cast<float>(factor);
    return e.g.addChannelValues(factors, 0, 1);
  }
  if (!hasFactors && op.getType().hasStaticShape() &&
      op.getAspect() == qnn::AspectPolicy::Stretch)
    return e.g.addIntegers(op.getType().getShape());
  for (auto [i, axis] : llvm::enumerate(op.getAxes()))
    order[axis] = rank + static_cast<int64_t>(i);
  Name unchanged = hasFactors ? e.g.addChannelValues(factors, 0, 1)
                              : addShape(e.g, op.getInput());
  Name both =
      e.set("axis", 0).add("Concat", {unchanged, e.g.getReal(op.getTarget())});
  return e.add("Gather", {both, e.g.addIntegers(order)});
}

/// ONNX Runtime ignores `axes` as it changes the layout, so that is set only
/// where an aspect ratio depends on it.
static Name exportResize(OpExporter &e, qnn::ResizeOp op) {
  int64_t rank = op.getType().getRank();
  bool hasFactors = !op.hasSizes();
  bool needsAxes = !hasFactors &&
                   op.getAspect() != qnn::AspectPolicy::Stretch &&
                   static_cast<int64_t>(op.getAxes().size()) < rank;
  Name region, target = needsAxes ? e.g.getReal(op.getTarget())
                                  : getTargetOfAllAxes(e, op);
  if (std::optional<ArrayRef<float>> bounds = op.getRegion()) {
    std::vector<float> all(rank, 0);
    all.resize(2 * rank, 1);
    for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
      all[axis] = (*bounds)[i];
      all[rank + axis] = (*bounds)[op.getAxes().size() + i];
    }
    region = e.g.addChannelValues(needsAxes ? *bounds : ArrayRef(all), 0, 1);
  }
  if (needsAxes)
    e.set("axes", op.getAxesAttr());
  e.set("mode", stringifyEnum(op.getMode()))
      .set("coordinate_transformation_mode", stringifyEnum(op.getCoordinates()))
      .set("nearest_mode", stringifyEnum(op.getNearest()))
      .set("keep_aspect_ratio_policy", stringifyEnum(op.getAspect()))
      .set("antialias", op.getAntialias())
      .set("exclude_outside", op.getExcludeOutside())
      .set("cubic_coeff_a", op.getCubicCoeffAAttr())
      .set("extrapolation_value", op.getExtrapolationValueAttr());
  if (hasFactors)
    return e.add("Resize", {e.getInput(), region, target});
  return e.add("Resize", {e.getInput(), region, "", target});
}

ArrayRef<Operator> getResamplingOperators() {
  static const Operator operators[] = {
      {"ConvTranspose", importConvTranspose, Rule::Accumulates,
       "1 to 3 spatial axes. `output_shape` needs a fixed input size"},
      {"DepthToSpace", importDepthToSpace, Rule::KeepsScale},
      Operator{"Resize", importResize, Rule::KeepsScale,
               "A constant `roi`. Only `nearest` is quantized. `align_corners` "
               "with a "
               "fractional size follows ONNX's reference, and warns"}
          .exporting(exportResize),
      {"SpaceToDepth", importSpaceToDepth, Rule::KeepsScale},
      // The version converter turns it into a Resize.
      {"Upsample", importResize, Rule::KeepsScale, "As Resize"},
  };
  return operators;
}

} // namespace qopt::onnxio
