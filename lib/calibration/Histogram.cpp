#include "lib/calibration/Histogram.h"

#include <algorithm>

namespace qopt {

void Histogram::widen() {
  std::vector<uint64_t> wider(kBins);
  for (int bin = 0; bin < kBins; ++bin)
    wider[kMiddle + std::lround((bin - kMiddle) / 3.0)] += counts[bin];
  counts = std::move(wider);
  ++exponent;
}

void Histogram::add(const float *values, int64_t count, double magnitude) {
  while (magnitude > kMiddle * getWidth())
    widen();
  double density = 1 / getWidth();
  // In runs, so that finding the bins vectorizes. Zeros are many after a relu,
  // and would all wait for one counter.
  constexpr int64_t kRun = 256;
  for (int64_t start = 0; start < count; start += kRun) {
    int64_t size = std::min(kRun, count - start), kept = 0;
    int bins[kRun];
    for (int64_t i = 0; i < size; ++i)
      bins[i] = static_cast<int>(values[start + i] * density + (kMiddle + 0.5));
    for (int64_t i = 0; i < size; ++i) {
      bins[kept] = bins[i];
      kept += values[start + i] != 0;
    }
    for (int64_t i = 0; i < kept; ++i)
      ++counts[bins[i]];
    zeros += size - kept;
  }
}

void Histogram::merge(Histogram other) {
  while (exponent != other.exponent)
    (exponent < other.exponent ? *this : other).widen();
  for (int bin = 0; bin < kBins; ++bin)
    counts[bin] += other.counts[bin];
  zeros += other.zeros;
}

} // namespace qopt
