// The running extremes of a tensor.

#ifndef QOPT_LIB_CALIBRATION_MINMAX_H
#define QOPT_LIB_CALIBRATION_MINMAX_H

#include "dialects/qnn/Annotations.h"

#include <cmath>
#include <cstdint>

namespace qopt {

struct MinMax {
  void update(const float *values, int64_t count);
  void merge(const MinMax &other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    hasNaN |= other.hasNaN;
  }
  /// Unbounded after a NaN, and 0 before any value.
  qnn::RealRange getRange() const;

  float min = INFINITY;
  float max = -INFINITY;
  bool hasNaN = false;
};

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_MINMAX_H
