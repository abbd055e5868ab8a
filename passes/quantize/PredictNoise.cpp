#include "passes/quantize/PredictNoise.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/FixedPoint.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Filter.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/WeightOnly.h"

using namespace mlir;

namespace qopt {

static double getVariance(const qnn::ChannelLevels &levels, size_t channel) {
  // Beside a far larger mean, the levels' floats have lost the variance.
  constexpr double kLargestMean = 100, kDeviationsInRange = 6;
  double mean = levels.means[channel], rms = levels.rms[channel];
  double width = double{levels.maxs[channel]} - levels.mins[channel];
  return std::abs(mean) > kLargestMean * width
             ? std::pow(width / kDeviationsInRange, 2)
             : std::max(rms * rms - mean * mean, 0.0);
}

namespace {
/// Powers in a layer's result.
struct PredictedPowers {
  double signal = 0, inputNoise = 0, weightNoise = 0;
  /// Of 8-bit weights: on the input's variation, and on its means.
  double byteNoise = 0, byteShift = 0;
};
} // namespace

static std::optional<PredictedPowers>
predictPowers(qnn::ContractionOpInterface layer, int leastBits) {
  constexpr int64_t kFiltersToRead = 128;
  Value input = qnn::skipPad(layer.getInput());
  RankedTensorType type = qnn::getTensorType(layer.getWeights());
  std::optional<qnn::ChannelLevels> levels = qnn::getChannelLevels(input);
  std::optional<qnn::RealRange> range = findRange(input);
  qnn::ContractionAxes axes = layer.getAxes();
  int64_t width = type.getShape().back(), groups = layer.getNumGroups();
  if (!qnn::hasFilters(layer) || type.getNumElements() == 0 ||
      axes.weightsOutput != 0 || axes.weightsInput != type.getRank() - 1 ||
      !levels || !levels->isComplete(width * groups) || !range ||
      !range->isFinite())
    return std::nullopt;

  double step =
      (std::max<double>(range->max, 0) - std::min(range->min, 0.0F)) /
      ((1 << std::max(qnn::Recipe::of(input).activationBits, leastBits)) - 1);
  std::vector<double> variances;
  for (size_t channel : llvm::seq(levels->means.size()))
    variances.push_back(getVariance(*levels, channel));
  auto weightSteps = static_cast<double>(qnn::getLargest(
      std::max(qnn::Recipe::of(layer.getResult()).weightBits, leastBits)));

  qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
  int64_t filters = type.getDimSize(0), size = type.getNumElements() / filters;
  int64_t stride =
      groups > 1 ? 1 : llvm::divideCeilSigned(filters, kFiltersToRead);
  PredictedPowers powers;
  for (int64_t filter = 0; filter < filters; filter += stride) {
    int64_t firstChannel = filter / (filters / groups) * width;
    double peak = 0, inputVariance = 0, squaredMeans = 0;
    for (int64_t i = 0; i < size; ++i) {
      double weight = weights[filter * size + i];
      double variance = variances[firstChannel + i % width];
      peak = std::max(peak, std::abs(weight));
      inputVariance += variance;
      squaredMeans += std::pow(levels->means[firstChannel + i % width], 2);
      powers.signal += weight * weight * variance;
      // Rounding can do no more than wipe a channel out.
      powers.inputNoise +=
          weight * weight * std::min(step * step / 12, variance);
    }
    powers.weightNoise += inputVariance * std::pow(peak / weightSteps, 2) / 12;
    double byteError = std::pow(peak / kMaxWeight, 2) / 12;
    powers.byteNoise += inputVariance * byteError;
    powers.byteShift += squaredMeans * byteError;
  }
  if (!(powers.signal > 0))
    return std::nullopt;
  return powers;
}

std::optional<double> predictNoise(qnn::ContractionOpInterface layer,
                                   int leastBits) {
  std::optional<PredictedPowers> powers = predictPowers(layer, leastBits);
  if (!powers)
    return std::nullopt;
  return (powers->inputNoise + powers->weightNoise) / powers->signal;
}

std::optional<double>
predictWeightOnlyShare(qnn::ContractionOpInterface layer) {
  std::optional<PredictedPowers> powers = predictPowers(layer, /*leastBits=*/0);
  if (!powers)
    return std::nullopt;
  double shift = hasBiasToCorrect(layer) ? 0 : powers->byteShift;
  return (powers->byteNoise + shift) /
         (powers->inputNoise + powers->weightNoise + shift);
}

} // namespace qopt
