#include "passes/quantize/Weights.h"

#include "dialects/qnn/Elements.h"
#include "passes/quantize/Filter.h"

#include <cmath>

using namespace mlir;

namespace qopt {

/// The product of two such scales is still a normal float.
static constexpr double kMinScale = 0x1p-60;
static constexpr double kMaxInput = 255;
/// The products get one half of the 32-bit range, and the bias the other.
static constexpr double kHalfRange = 0x1p30 - 0x1p8;

/// MXNet lets the largest magnitude lie half a step beyond the last integer.
static double getSteps(double largestStored, Scheme scheme) {
  return scheme == Scheme::Mxnet ? largestStored + 0.5 : largestStored;
}

qnn::QuantParams chooseActivationParams(qnn::RealRange range, Scheme scheme) {
  double min = std::min(range.min, 0.0F), max = std::max(range.max, 0.0F);
  bool isSigned =
      scheme == Scheme::Symmetric || (scheme == Scheme::Mxnet && min < 0);
  double step = isSigned ? std::max(-min, max) / getSteps(INT8_MAX, scheme)
                         : (max - min) / getSteps(kMaxInput, scheme);
  double scale = static_cast<float>(step == 0 ? 1 : std::max(step, kMinScale));
  return qnn::QuantParams::perTensor(8, isSigned, scale,
                                     isSigned ? 0 : std::lrint(-min / scale));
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

static float chooseScale(const Filter &filter, double bias, double inputScale,
                         bool fullRange, Scheme scheme) {
  // A pair that sums to 127 steps rounds to 128 at most.
  double largest = fullRange ? 0 : filter.getLargestPairSum(), total = 0;
  for (float value : filter.values) {
    largest = std::max<double>(largest, std::abs(value));
    total += std::abs(value);
  }
  // A pruned filter has only its bias to deliver.
  double scale =
      largest == 0 ? 1.0 / INT32_MAX : largest / getSteps(kMaxWeight, scheme);
  // Rounding to nearest at most doubles a weight, and balancing adds no more
  // than the errors that it cancels.
  double productGuard = 4 * total * kMaxInput / kHalfRange;
  double biasGuard = std::abs(bias) / (inputScale * kHalfRange);
  return static_cast<float>(
      std::min(std::max({scale, productGuard, biasGuard, kMinScale}), 0x1p127));
}

QuantizedWeights quantizeWeights(qnn::ContractionOpInterface layer,
                                 ArrayRef<float> bias, double inputScale,
                                 bool fullRange, Scheme scheme) {
  RankedTensorType type = qnn::getTensorType(layer.getWeights());
  qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
  qnn::ContractionAxes axes = layer.getAxes();
  std::vector<int64_t> offsets = getFilterOffsets(type.getShape(), axes);
  int64_t filterStride = ShapedType::getNumElements(
      type.getShape().drop_front(axes.weightsOutput + 1));

  qnn::QuantParams params =
      qnn::QuantParams::perTensor(8, /*isSigned=*/true, 1);
  params.axis = axes.weightsOutput;
  params.scales.resize(bias.size());
  params.zeroPoints.resize(bias.size());
  bool isPlain = scheme == Scheme::Mxnet;
  std::vector<int8_t> stored(type.getNumElements());
  Filter filter{std::vector<float>(offsets.size()),
                static_cast<size_t>(type.getDimSize(axes.weightsInput))};
  for (int64_t channel : llvm::seq(type.getDimSize(axes.weightsOutput))) {
    int64_t first = channel * filterStride;
    for (size_t i = 0; i < offsets.size(); ++i)
      filter.values[i] = weights[first + offsets[i]];
    float scale = chooseScale(filter, bias[channel], inputScale,
                              fullRange || isPlain, scheme);
    params.scales[channel] = scale;
    std::vector<int8_t> rounded = isPlain ? filter.roundToNearest(scale)
                                          : filter.round(scale, !fullRange);
    for (size_t i = 0; i < offsets.size(); ++i)
      stored[first + offsets[i]] = rounded[i];
  }
  return {params,
          qnn::makeElements(type.clone(IntegerType::get(type.getContext(), 8)),
                            stored)};
}

} // namespace qopt
