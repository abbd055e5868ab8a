#include "passes/quantize/Filter.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <tuple>

namespace qopt {

double Filter::getLargestPairSum() const {
  double largest = 0;
  for (size_t tap = 0; tap < values.size(); tap += numInputChannels)
    for (size_t i = tap; i + 1 < tap + numInputChannels; i += 2)
      largest = std::max(largest, std::abs(double{values[i]} + values[i + 1]));
  return largest;
}

double Filter::findBestScale(double covering) const {
  constexpr int kParts = 32, kFewestParts = 8;
  // Saturation always shrinks a weight, so its errors add up more.
  constexpr double kSaturationCost = 3;
  auto limit = static_cast<double>(largestStored);
  double best = covering, leastError = INFINITY;
  for (int parts = kParts; parts >= kFewestParts; --parts) {
    double scale = covering * parts / kParts, error = 0;
    for (float value : values) {
      double steps = std::abs(value) / scale;
      double off = steps - std::min(std::rint(steps), limit);
      error += off * off * (steps > limit ? kSaturationCost : 1);
    }
    error *= scale * scale;
    if (error < leastError)
      std::tie(best, leastError) = std::tie(scale, error);
  }
  return best;
}

namespace {
class Rounder {
public:
  Rounder(const Filter &filter, float scale, bool limitPairs)
      : numChannels(filter.numInputChannels),
        largestStored(filter.largestStored), limitPairs(limitPairs),
        stored(filter.values.size()), errors(stored.size()),
        channelErrors(numChannels) {
    for (size_t tap = 0; tap < stored.size(); tap += numChannels) {
      for (size_t channel = 0, i = tap; channel < numChannels; ++channel, ++i) {
        float exact = filter.values[i] / scale;
        stored[i] = static_cast<int8_t>(
            std::clamp<long>(std::lrint(exact), -largestStored, largestStored));
        errors[i] = static_cast<float>(stored[i]) - exact;
        channelErrors[channel] += errors[i];
      }
    }
  }

  void balanceChannels() {
    for (size_t channel = 0; channel < numChannels; ++channel)
      while (std::abs(channelErrors[channel]) > 0.5F &&
             flipOne(channel, channelErrors[channel] > 0 ? -1 : 1))
        ;
  }

  void balanceFilter() {
    float total =
        std::accumulate(channelErrors.begin(), channelErrors.end(), 0.0F);
    int step = total > 0 ? -1 : 1;
    // A heap of the channels whose error a step would shrink the most.
    std::vector<std::pair<float, size_t>> heap;
    for (size_t channel = 0; channel < numChannels; ++channel)
      if (channelErrors[channel] * total > 0)
        heap.emplace_back(std::abs(channelErrors[channel]), channel);
    std::make_heap(heap.begin(), heap.end());
    for (float left = std::abs(total); left > 0.5F && !heap.empty();
         heap.pop_back()) {
      std::pop_heap(heap.begin(), heap.end());
      if (flipOne(heap.back().second, step))
        --left;
    }
  }

  std::vector<int8_t> take() { return std::move(stored); }

private:
  bool canStep(size_t tap, size_t channel, int step) const {
    int value = stored[tap + channel] + step;
    size_t partner = channel ^ 1U;
    return std::abs(value) <= largestStored &&
           (!limitPairs || partner == numChannels ||
            std::abs(value + stored[tap + partner]) <= kMaxPairSum);
  }

  /// Moves the weight of `channel` that was rounded furthest against `step`.
  bool flipOne(size_t channel, int step) {
    std::optional<size_t> best;
    float largest = 0;
    for (size_t tap = 0; tap < stored.size(); tap += numChannels) {
      float against = errors[tap + channel] * static_cast<float>(-step);
      if (against > largest && canStep(tap, channel, step)) {
        largest = against;
        best = tap + channel;
      }
    }
    if (!best)
      return false;
    stored[*best] = static_cast<int8_t>(stored[*best] + step);
    errors[*best] += static_cast<float>(step);
    channelErrors[channel] += static_cast<float>(step);
    return true;
  }

  size_t numChannels;
  int largestStored;
  bool limitPairs;
  std::vector<int8_t> stored;
  /// Stored minus exact, in steps.
  std::vector<float> errors, channelErrors;
};
} // namespace

std::vector<int8_t> Filter::round(float scale, bool limitPairs) const {
  Rounder rounder(*this, scale, limitPairs);
  rounder.balanceChannels();
  rounder.balanceFilter();
  return rounder.take();
}

std::vector<int8_t> Filter::roundToNearest(float scale) const {
  std::vector<int8_t> stored;
  stored.reserve(values.size());
  for (float value : values)
    stored.push_back(static_cast<int8_t>(std::clamp<long>(
        std::lrint(value / scale), -largestStored - 1, largestStored)));
  return stored;
}

float Filter::getMeanError(const std::vector<int8_t> &stored, float scale,
                           const float *inputMeans) const {
  double error = 0;
  for (size_t tap = 0; tap < values.size(); tap += numInputChannels)
    for (size_t channel = 0, i = tap; channel < numInputChannels;
         ++channel, ++i)
      error += (stored[i] * double{scale} - values[i]) * inputMeans[channel];
  return static_cast<float>(error);
}

} // namespace qopt
