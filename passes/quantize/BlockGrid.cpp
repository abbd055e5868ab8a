#include "passes/quantize/BlockGrid.h"

#include <cfloat>
#include <numeric>

using llvm::ArrayRef;

namespace qopt {

/// The next bfloat16 at or above it.
static float shortenScale(float scale) {
  constexpr uint32_t kLowHalf = 0xffff;
  return llvm::bit_cast<float>(
      (llvm::bit_cast<uint32_t>(std::max(scale, FLT_MIN)) + kLowHalf) &
      ~kLowHalf);
}

static float sumGridErrors(const BlockGrid &grid, ArrayRef<float> weights,
                           const float *importance) {
  std::array<float, 128> errors;
  for (size_t i = 0; i < weights.size(); ++i)
    errors[i] = grid.round(weights[i]) - weights[i] / grid.scale;
  for (size_t i = 0; i < weights.size(); ++i)
    errors[i] *= errors[i] * (importance ? importance[i] : 1);
  return std::reduce(errors.begin(), errors.begin() + weights.size());
}

BlockGrid BlockRule::fit(ArrayRef<float> weights,
                         const float *importance) const {
  float min = 0, max = 0;
  for (float weight : weights) {
    min = std::min(min, weight);
    max = std::max(max, weight);
  }
  auto half = static_cast<float>(1 << (bits - 1)), steps = 2 * half - 1;
  if (bits == 8)
    return {shortenScale(std::max(max, -min) / INT8_MAX), INT8_MIN, INT8_MAX};
  float covering = isSymmetric ? std::max(max / (half - 1), -min / half)
                               : max / steps - min / steps;
  BlockGrid best = {};
  float least = INFINITY;
  // A finer scale clips the ends. With few weights, luck counts as much.
  for (float ratio : {1.04F, 1.0F, 0.97F, 0.94F, 0.91F, 0.88F, 0.84F, 0.8F}) {
    float scale = shortenScale(covering * ratio);
    float centred = std::floor((max / scale + min / scale - steps) / 2);
    for (float lowest : {centred, centred + 1}) {
      lowest = isSymmetric ? -half : std::clamp(lowest, -steps, 0.0F);
      BlockGrid grid{scale, lowest, lowest + steps};
      float error = sumGridErrors(grid, weights, importance) * ratio * ratio;
      if (error < least || best.scale == 0)
        std::tie(best, least) = std::pair(grid, error);
    }
  }
  return best;
}

std::vector<BlockGrid> BlockRule::fitRow(ArrayRef<float> weights,
                                         ArrayRef<float> importance) const {
  std::vector<BlockGrid> grids;
  for (size_t first = 0; first < weights.size(); first += size)
    grids.push_back(fit(weights.drop_front(first).take_front(size),
                        importance.empty() ? nullptr : &importance[first]));
  return grids;
}

void BlockRule::setRow(qnn::BlockMatrix &matrix, int64_t row,
                       ArrayRef<float> weights,
                       ArrayRef<BlockGrid> grids) const {
  int64_t block = row * matrix.countBlocks(), column = 0;
  for (const BlockGrid &grid : grids) {
    float zeroPoint =
        isSymmetric ? static_cast<float>(matrix.getMiddle()) : -grid.lowest;
    matrix.scales[block] = grid.scale;
    matrix.zeroPoints[block++] = static_cast<uint8_t>(zeroPoint);
    for (float weight : weights.drop_front(column).take_front(size))
      matrix.setLevel(row, column++,
                      static_cast<uint8_t>(grid.round(weight) + zeroPoint));
  }
}

} // namespace qopt
