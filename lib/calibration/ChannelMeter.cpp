#include "lib/calibration/ChannelMeter.h"

namespace qopt {

void ChannelMeter::update(const float *values, int64_t count) {
  size_t numChannels = peaks.size();
  for (const float *row = values; row < values + count;
       row += numChannels, ++numRows) {
    for (size_t i = 0; i < numChannels; ++i) {
      peaks[i] = std::max(peaks[i], std::abs(row[i]));
      squares[i] += double{row[i]} * row[i];
    }
  }
}

std::optional<qnn::ChannelLevels> ChannelMeter::getLevels() const {
  constexpr int64_t kMinRows = 32;
  if (numRows < kMinRows)
    return std::nullopt;
  qnn::ChannelLevels levels{peaks, {}};
  for (double sum : squares)
    levels.rms.push_back(
        static_cast<float>(std::sqrt(sum / static_cast<double>(numRows))));
  return levels;
}

} // namespace qopt
