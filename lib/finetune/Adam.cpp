#include "lib/finetune/Adam.h"

#include <cmath>

namespace qopt {

Adam::Adam(std::vector<float> units)
    : units(std::move(units)), means(this->units.size()),
      squares(this->units.size()) {}

void Adam::step(float *values, const float *gradients, float rate) {
  constexpr float kMeanDecay = 0.9F, kSquareDecay = 0.999F;
  // These keep the averages from becoming subnormal, which is slow.
  constexpr float kLeastMean = 1e-30F, kLeastSquare = 1e-26F;
  ++numSteps;
  rate *= static_cast<float>(std::sqrt(1 - std::pow(kSquareDecay, numSteps)) /
                             (1 - std::pow(kMeanDecay, numSteps)));
  for (size_t i = 0, count = units.size(); i < count; ++i) {
    float gradient = gradients[i];
    float mean = kMeanDecay * means[i] + (1 - kMeanDecay) * gradient;
    means[i] = std::abs(mean) < kLeastMean ? 0 : mean;
    squares[i] = kSquareDecay * squares[i] +
                 (1 - kSquareDecay) * (gradient * gradient + kLeastSquare);
    values[i] -= rate * units[i] * mean / std::sqrt(squares[i]);
  }
}

} // namespace qopt
