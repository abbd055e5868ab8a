// The weights of one output channel, and their rounding.

#ifndef QOPT_PASSES_QUANTIZE_FILTER_H
#define QOPT_PASSES_QUANTIZE_FILTER_H

#include <cstddef>
#include <cstdint>
#include <vector>

namespace qopt {

constexpr int kMaxWeight = 127;
/// x86 without VNNI adds the products of input channels 2k and 2k+1 in 16 bits.
/// That is exact while their two weights sum to at most this.
constexpr int kMaxPairSum = 128;

struct Filter {
  /// The largest magnitude among the sums of paired weights.
  double getLargestPairSum() const;
  /// The scale, up to `covering`, at which rounding and saturating do the least
  /// harm together.
  double findBestScale(double covering) const;

  /// Rounds `values / scale`. Inputs are mostly positive and alike across taps,
  /// so errors of one sign add up in the output. Hence the weights closest to a
  /// tie go the other way, until the errors cancel within each input channel
  /// and over the whole filter. With `limitPairs` no pair passes `kMaxPairSum`.
  std::vector<int8_t> round(float scale, bool limitPairs) const;
  /// Rounds each of `values / scale` on its own, and saturates.
  std::vector<int8_t> roundToNearest(float scale) const;
  /// What `stored` adds to the output, given the mean of each input channel.
  float getMeanError(const std::vector<int8_t> &stored, float scale,
                     const float *inputMeans) const;

  /// Tap by tap, with each tap's input channels together.
  std::vector<float> values;
  size_t numInputChannels;
  /// The largest magnitude that can be stored.
  int largestStored = kMaxWeight;
};

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_FILTER_H
