#include "lib/calibration/MinMax.h"

#include <algorithm>
#include <cstring>

namespace qopt {

/// Maps a float's bits to an integer of the same order, and back. Integer
/// minima vectorize where float ones may not, and NaNs land beyond infinity.
static int32_t flipNegative(int32_t bits) {
  return bits ^ ((bits >> 31) & INT32_MAX);
}

static float toFloat(int32_t ordered) {
  int32_t bits = flipNegative(ordered);
  float value = 0;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

void MinMax::update(const float *values, int64_t count) {
  if (count == 0)
    return;
  int32_t lowest = INT32_MAX, highest = INT32_MIN;
  for (int64_t i = 0; i < count; ++i) {
    int32_t bits = 0;
    std::memcpy(&bits, values + i, sizeof(bits));
    lowest = std::min(lowest, flipNegative(bits));
    highest = std::max(highest, flipNegative(bits));
  }
  hasNaN |= std::isnan(toFloat(lowest)) || std::isnan(toFloat(highest));
  min = std::min(min, toFloat(lowest));
  max = std::max(max, toFloat(highest));
}

qnn::RealRange MinMax::getRange() const {
  if (hasNaN)
    return {-INFINITY, INFINITY};
  return min <= max ? qnn::RealRange{min, max} : qnn::RealRange{0, 0};
}

} // namespace qopt
