// The running levels of each channel of a tensor.

#ifndef QOPT_LIB_CALIBRATION_CHANNELMETER_H
#define QOPT_LIB_CALIBRATION_CHANNELMETER_H

#include "dialects/qnn/Annotations.h"

namespace qopt {

class ChannelMeter {
public:
  explicit ChannelMeter(size_t numChannels)
      : mins(numChannels, INFINITY), maxs(numChannels, -INFINITY),
        sums(numChannels), squares(numChannels) {}

  /// `values` are whole rows of channels.
  void update(const float *values, int64_t count);
  /// Nothing after so few rows that chance alone makes channels differ.
  std::optional<qnn::ChannelLevels> getLevels() const;

private:
  std::vector<float> mins, maxs;
  std::vector<double> sums, squares;
  int64_t numRows = 0;
};

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_CHANNELMETER_H
