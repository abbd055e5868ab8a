// What calibration methods need to know of a tensor, gathered in one pass.

#ifndef QOPT_LIB_CALIBRATION_DISTRIBUTION_H
#define QOPT_LIB_CALIBRATION_DISTRIBUTION_H

#include "lib/calibration/Histogram.h"
#include "lib/calibration/MinMax.h"

namespace qopt {

struct MovingAverage {
  /// Starts at the first batch's value.
  void update(double batch, double weight = 0.1) {
    value = batches++ == 0 ? batch : value + weight * (batch - value);
  }
  /// The shards have no order, so each counts by its size.
  void merge(MovingAverage other);

  double value = 0;
  int64_t batches = 0;
};

struct Distribution {
  /// Takes one batch, whose `range` is finite.
  void update(const float *values, int64_t size, qnn::RealRange range);
  void merge(const Distribution &other);

  double count = 0, sum = 0, sumOfSquares = 0;
  /// Of each batch's extremes.
  MovingAverage averageMin, averageMax;
  Histogram histogram;
};

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_DISTRIBUTION_H
