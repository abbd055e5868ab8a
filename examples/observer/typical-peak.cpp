// A calibration method: the median, over the batches, of each end of a tensor.

#include <qopt/Observer.h>

#include <algorithm>
#include <vector>

namespace {
float findMedian(std::vector<float> values) {
  std::sort(values.begin(), values.end());
  return values.empty() ? 0 : values[values.size() / 2];
}

class TypicalPeak final : public qopt::Observer {
public:
  void update(const float *values, size_t count) override {
    if (count == 0)
      return;
    auto [min, max] = std::minmax_element(values, values + count);
    mins.push_back(*min);
    maxs.push_back(*max);
  }

  Range getRange() const override {
    return {findMedian(mins), findMedian(maxs)};
  }

private:
  std::vector<float> mins, maxs;
};
} // namespace

void qoptRegisterObservers(qopt::ObserverRegistry &registry) {
  registry.add("typical-peak", [](const std::string &) {
    return std::make_unique<TypicalPeak>();
  });
}
