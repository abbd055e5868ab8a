#include "lib/calibration/ChannelMeter.h"

namespace qopt {

void ChannelMeter::update(const float *values, int64_t count) {
  size_t numChannels = mins.size();
  float *__restrict low = mins.data(), *__restrict high = maxs.data();
  double *__restrict sum = sums.data(), *__restrict square = squares.data();
  for (const float *row = values; row < values + count;
       row += numChannels, ++numRows) {
    for (size_t i = 0; i < numChannels; ++i) {
      float value = row[i];
      low[i] = std::min(low[i], value);
      high[i] = std::max(high[i], value);
      sum[i] += value;
      square[i] += double{value} * value;
    }
  }
}

std::optional<qnn::ChannelLevels> ChannelMeter::getLevels() const {
  constexpr int64_t kMinRows = 32;
  if (numRows < kMinRows)
    return std::nullopt;
  auto rows = static_cast<double>(numRows);
  qnn::ChannelLevels levels{{}, {}, mins, maxs, {}};
  for (size_t i = 0; i < mins.size(); ++i) {
    levels.peaks.push_back(std::max(std::abs(mins[i]), std::abs(maxs[i])));
    levels.rms.push_back(static_cast<float>(std::sqrt(squares[i] / rows)));
    levels.means.push_back(static_cast<float>(sums[i] / rows));
  }
  return levels;
}

} // namespace qopt
