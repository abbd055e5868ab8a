// A histogram that grows with its data, in bounded memory.

#ifndef QOPT_LIB_CALIBRATION_HISTOGRAM_H
#define QOPT_LIB_CALIBRATION_HISTOGRAM_H

#include <cmath>
#include <cstdint>
#include <vector>

namespace qopt {

/// The middle bin is centred on 0, and bins are a power of 3 wide. Three bins
/// then make exactly one of the next size, so growing and merging lose nothing.
struct Histogram {
  static constexpr int kMiddle = 4000, kBins = 2 * kMiddle + 1;
  static constexpr int kMinExponent = -70, kMaxExponent = 74;

  /// `magnitude` is finite, and no value is larger.
  void add(const float *values, int64_t count, double magnitude);
  void merge(Histogram other);

  double getWidth() const { return std::pow(3.0, exponent); }
  double getCentre(int bin) const { return (bin - kMiddle) * getWidth(); }

  int exponent = kMinExponent;
  std::vector<uint64_t> counts = std::vector<uint64_t>(kBins);
  /// They are in no bin, as any scale holds them exactly.
  uint64_t zeros = 0;

private:
  void widen();
};

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_HISTOGRAM_H
