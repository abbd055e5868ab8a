#include "passes/quantize/Weights.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/FixedPoint.h"
#include "passes/quantize/Filter.h"

#include <cmath>

using namespace mlir;

namespace qopt {

using qnn::Scheme;

/// The product of two such scales is still a normal float.
static constexpr double kMinScale = 0x1p-60;
static constexpr double kMaxInput = 255;

/// MXNet lets the largest magnitude lie half a step beyond the last integer.
static double getSteps(double largestStored, Scheme scheme) {
  return scheme == Scheme::Mxnet ? largestStored + 0.5 : largestStored;
}

static float roundScale(double step) {
  return static_cast<float>(step == 0 ? 1 : std::max(step, kMinScale));
}

qnn::QuantParams chooseActivationParams(qnn::RealRange range,
                                        const qnn::Recipe &recipe) {
  using qnn::Signedness;
  Scheme scheme = recipe.scheme;
  double min = std::min(range.min, 0.0F), max = std::max(range.max, 0.0F);
  bool isSymmetric = recipe.isSymmetric();
  Signedness signedness =
      recipe.signedness.value_or(scheme == Scheme::Mxnet ? Signedness::Auto
                                 : isSymmetric           ? Signedness::Int8
                                                         : Signedness::Uint8);
  bool isSigned = signedness == Signedness::Int8 ||
                  (signedness == Signedness::Auto && min < 0);
  auto params = qnn::QuantParams::perTensor(recipe.activationBits, isSigned, 1);
  if (isSymmetric && (isSigned || min < 0)) {
    int64_t largest = qnn::getLargest(recipe.activationBits);
    params.scales = {roundScale(
        std::max(-min, max) / getSteps(static_cast<double>(largest), scheme))};
    params.zeroPoints = {params.max - largest};
    return params;
  }
  auto steps = static_cast<double>(params.max - params.min);
  params.scales = {roundScale((max - min) / getSteps(steps, scheme))};
  params.zeroPoints = {std::min<int64_t>(
      params.min + std::lrint(-min / params.getScale()), params.max)};
  return params;
}

qnn::QuantParams getSymmetricParams(double magnitude, int bits) {
  int64_t largest = qnn::getLargest(bits);
  auto params = qnn::QuantParams::perTensor(
      std::max(8U, llvm::bit_ceil<unsigned>(bits)), /*isSigned=*/true,
      magnitude == 0
          ? 1
          : std::max(magnitude / static_cast<double>(largest), kMinScale));
  params.min = -largest;
  params.max = largest;
  return params;
}

double raiseToPowerOfTwo(double scale) {
  return std::exp2(std::ceil(std::log2(std::max(scale, kMinScale))));
}

qnn::RealRange getHeldRange(const qnn::QuantParams &params) {
  auto toReal = [&](int64_t stored) {
    return static_cast<float>(
        static_cast<double>(stored - params.getZeroPoint()) *
        params.getScale());
  };
  return {toReal(params.min), toReal(params.max)};
}

bool limitsPairs(const qnn::Recipe &recipe) {
  // No pair of smaller weights can saturate.
  return !recipe.fullRangeWeights && recipe.scheme != Scheme::Mxnet &&
         recipe.weightBits == 8;
}

Pairs findLimitedPairs(qnn::ContractionOpInterface layer,
                       const qnn::Recipe &recipe) {
  if (!limitsPairs(recipe))
    return Pairs::None;
  RankedTensorType type = qnn::getTensorType(layer.getWeights());
  int64_t channels = type.getDimSize(layer.getAxes().weightsInput);
  bool isDepthwise =
      channels == 1 &&
      type.getDimSize(layer.getAxes().weightsOutput) == layer.getNumGroups();
  // Other exports can store such weights as uint8, which costs no accuracy.
  bool staysSigned =
      recipe.symmetric.value_or(recipe.scheme == Scheme::Symmetric);
  return staysSigned && channels % 2 == 1 && !isDepthwise ? Pairs::AcrossTaps
                                                          : Pairs::InTaps;
}

/// For each weight of a filter, its distance from the filter's first.
static std::vector<int64_t> getFilterOffsets(ArrayRef<int64_t> shape,
                                             qnn::ContractionAxes axes) {
  std::vector<int64_t> offsets = {0};
  auto addAxis = [&](int64_t axis) {
    int64_t stride = ShapedType::getNumElements(shape.drop_front(axis + 1));
    std::vector<int64_t> extended;
    for (int64_t offset : offsets)
      for (int64_t i : llvm::seq(shape[axis]))
        extended.push_back(offset + i * stride);
    offsets = std::move(extended);
  };
  for (int64_t axis : llvm::seq<int64_t>(shape.size()))
    if (axis != axes.weightsInput && axis != axes.weightsOutput)
      addAxis(axis);
  addAxis(axes.weightsInput);
  return offsets;
}

/// The scale that `qnn.rounded` has for a filter.
static std::optional<float> findRoundedScale(Operation *layer, size_t channel) {
  auto parts = layer->getAttrOfType<ArrayAttr>(qnn::kRoundedAttr);
  if (!parts)
    return std::nullopt;
  ArrayRef<float> scales = cast<DenseF32ArrayAttr>(parts[1]);
  return channel < scales.size() ? std::optional(scales[channel])
                                 : std::nullopt;
}

/// The products may be summed in as many `parts`, each in 32 bits. `searched`
/// is the result of an earlier search for the best scale.
static float chooseScale(const Filter &filter, double bias, double inputScale,
                         double parts, Scheme scheme,
                         std::optional<float> searched) {
  // A pair that sums to 127 steps rounds to 128 at most.
  double largest = filter.getLargestPairSum(), total = 0;
  for (float value : filter.values) {
    largest = std::max<double>(largest, std::abs(value));
    total += std::abs(value);
  }
  // A pruned filter has only its bias to deliver.
  double scale = largest == 0
                     ? 1.0 / INT32_MAX
                     : largest / getSteps(filter.largestStored, scheme);
  if (largest > 0 && scheme != Scheme::Mxnet) {
    // With few steps, finer ones are worth the loss of the largest weights.
    if (filter.largestStored < kMaxWeight)
      scale = searched ? *searched : filter.findBestScale(scale);
    else if (searched)
      scale = std::max<double>(scale, *searched);
  }
  // Rounding to nearest at most doubles a weight, and balancing adds no more
  // than the errors that it cancels.
  double productGuard = 4 * total * kMaxInput / (kHalfRange * parts);
  double biasGuard = std::abs(bias) / (inputScale * kHalfRange);
  return static_cast<float>(
      std::min(std::max({scale, productGuard, biasGuard, kMinScale}), 0x1p127));
}

/// A filter's weights from `qnn.rounded`, if they are for this scale and fit.
static std::optional<std::vector<int8_t>>
findRounded(Operation *layer, size_t channel, int64_t first,
            ArrayRef<int64_t> offsets, float scale, const Filter &filter) {
  if (findRoundedScale(layer, channel) != scale)
    return std::nullopt;
  auto parts = layer->getAttrOfType<ArrayAttr>(qnn::kRoundedAttr);
  qnn::ElementsView<int8_t> all(cast<ElementsAttr>(parts[0]));
  std::vector<int8_t> stored(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i)
    stored[i] = all[first + offsets[i]];
  if (!filter.canStore(stored))
    return std::nullopt;
  return stored;
}

static QuantizedWeights quantizeFilters(qnn::ContractionOpInterface layer,
                                        const qnn::Recipe &recipe,
                                        ArrayRef<float> bias, double inputScale,
                                        ArrayRef<float> inputMeans) {
  RankedTensorType type = qnn::getTensorType(layer.getWeights());
  qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
  qnn::ContractionAxes axes = layer.getAxes();
  std::vector<int64_t> offsets = getFilterOffsets(type.getShape(), axes);
  int64_t filterStride = ShapedType::getNumElements(
      type.getShape().drop_front(axes.weightsOutput + 1));

  bool isPlain = recipe.scheme == Scheme::Mxnet;
  Filter filter{std::vector<float>(offsets.size()),
                static_cast<size_t>(type.getDimSize(axes.weightsInput)),
                static_cast<int>(qnn::getLargest(recipe.weightBits)),
                findLimitedPairs(layer, recipe)};
  auto load = [&](size_t channel) {
    for (size_t i = 0; i < offsets.size(); ++i)
      filter.values[i] =
          weights[static_cast<int64_t>(channel) * filterStride + offsets[i]];
  };
  size_t parts = recipe.integerOnly && layer.getNumGroups() == 1
                     ? filter.numInputChannels
                     : 1;
  size_t sharing = 1;
  if (recipe.granularity == qnn::Granularity::Tensor)
    sharing = bias.size();
  else if (recipe.granularity == qnn::Granularity::Group &&
           layer.getNumGroups() > 1)
    sharing = bias.size() / layer.getNumGroups();

  auto params =
      qnn::QuantParams::perTensor(recipe.weightBits, /*isSigned=*/true, 1);
  params.scales.clear();
  std::vector<int8_t> stored(type.getNumElements());
  std::vector<float> meanErrors(inputMeans.empty() ? 0 : bias.size());
  for (size_t first = 0; first < bias.size(); first += sharing) {
    float scale = 0;
    for (size_t channel : llvm::seq(first, first + sharing)) {
      load(channel);
      scale =
          std::max(scale, chooseScale(filter, bias[channel], inputScale,
                                      static_cast<double>(parts), recipe.scheme,
                                      findRoundedScale(layer, channel)));
    }
    for (size_t channel : llvm::seq(first, first + sharing)) {
      if (sharing > 1)
        load(channel);
      params.scales.push_back(scale);
      auto start = static_cast<int64_t>(channel) * filterStride;
      std::optional<std::vector<int8_t>> rounded =
          findRounded(layer, channel, start, offsets, scale, filter);
      // Weights that were rounded with the samples at hand have no mean error.
      if (!rounded) {
        rounded = isPlain ? filter.roundToNearest(scale) : filter.round(scale);
        size_t group = channel / (bias.size() / layer.getNumGroups());
        if (!inputMeans.empty())
          meanErrors[channel] = filter.getMeanError(
              *rounded, scale, &inputMeans[group * filter.numInputChannels]);
      }
      for (size_t i = 0; i < offsets.size(); ++i)
        stored[start + offsets[i]] = (*rounded)[i];
    }
  }
  if (recipe.granularity == qnn::Granularity::Tensor)
    params.scales.resize(1);
  else
    params.axis = axes.weightsOutput;
  params.zeroPoints.resize(params.scales.size());
  return {params,
          qnn::makeElements(type.clone(IntegerType::get(type.getContext(), 8)),
                            stored),
          std::move(meanErrors)};
}

QuantizedWeights quantizeWeights(qnn::ContractionOpInterface layer,
                                 ArrayRef<float> bias, double inputScale,
                                 ArrayRef<float> inputMeans) {
  return quantizeFilters(layer, qnn::Recipe::of(layer.getResult()), bias,
                         inputScale, inputMeans);
}

QuantizedWeights quantizeWeightsAlone(qnn::ContractionOpInterface layer,
                                      ArrayRef<float> inputMeans) {
  // The bias stays float, so it needs no room.
  std::vector<float> noBias(qnn::getTensorType(layer.getWeights())
                                .getDimSize(layer.getAxes().weightsOutput));
  qnn::Recipe recipe;
  recipe.fullRangeWeights = true;
  return quantizeFilters(layer, recipe, noBias, /*inputScale=*/1, inputMeans);
}

} // namespace qopt
