#include "lib/calibration/Distribution.h"

namespace qopt {

void MovingAverage::merge(MovingAverage other) {
  batches += other.batches;
  if (batches > 0)
    value += (other.value - value) * static_cast<double>(other.batches) /
             static_cast<double>(batches);
}

void Distribution::update(const float *values, int64_t size,
                          qnn::RealRange range) {
  // Separate sums let this vectorize.
  constexpr int64_t kLanes = 8;
  double sums[kLanes] = {}, squares[kLanes] = {};
  auto add = [&](int64_t lane, double value) {
    sums[lane] += value;
    squares[lane] += value * value;
  };
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes)
    for (int64_t lane = 0; lane < kLanes; ++lane)
      add(lane, values[i + lane]);
  for (; i < size; ++i)
    add(0, values[i]);
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    sum += sums[lane];
    sumOfSquares += squares[lane];
  }
  count += static_cast<double>(size);
  averageMin.update(range.min);
  averageMax.update(range.max);
  histogram.add(values, size, range.getMagnitude());
}

void Distribution::merge(const Distribution &other) {
  count += other.count;
  sum += other.sum;
  sumOfSquares += other.sumOfSquares;
  averageMin.merge(other.averageMin);
  averageMax.merge(other.averageMax);
  histogram.merge(other.histogram);
}

} // namespace qopt
