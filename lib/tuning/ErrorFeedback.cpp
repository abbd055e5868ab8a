#include "lib/tuning/ErrorFeedback.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <numeric>

namespace qopt {

/// The mean products, in `order`, scaled to a mean diagonal of 1. Few rows
/// show correlations that are only chance, so those shrink. They also miss
/// inputs that are seldom large, so every input gets some power.
static std::vector<float> estimateMoments(const MomentBlock &block,
                                          llvm::ArrayRef<size_t> order) {
  constexpr double kDamping = 0.003, kUnseenPower = 0.2;
  size_t size = block.size();
  double rows = block.numRows, trace = 0;
  double trust = rows / (rows + static_cast<double>(size));
  for (size_t i = 0; i < size; ++i)
    trace += block.products[i * size + i];
  bool isUsable = trace > 0 && std::isfinite(trace);
  std::vector<float> moments(size * size);
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = 0; j <= i && isUsable; ++j) {
      double whole = block.products[order[i] * size + order[j]];
      double ofMeans =
          double{block.sums[order[i]]} * block.sums[order[j]] / rows;
      moments[i * size + j] = static_cast<float>(
          (i == j ? whole : ofMeans + trust * (whole - ofMeans)) *
          static_cast<double>(size) / trace);
    }
    moments[i * size + i] +=
        static_cast<float>(kDamping + kUnseenPower * (1 - trust));
  }
  return moments;
}

/// With moments `U D U'`, and `U` unit upper triangular, the squared output
/// error is the sum over `j` of `D[j] * (e[j] + sum of U[i][j] * e[i])^2`. So
/// each weight is best rounded from its value plus that inner sum.
ErrorFeedback::ErrorFeedback(const MomentBlock &block)
    : numChannels(block.numChannels), order(block.size()),
      feedback(block.size() * block.size()), ownPowers(block.size()) {
  size_t size = block.size();
  std::iota(order.begin(), order.end(), 0);
  if (llvm::all_of(block.products, [](float x) { return std::isfinite(x); }))
    llvm::stable_sort(order, [&](size_t a, size_t b) {
      return block.products[a * size + a] > block.products[b * size + b];
    });
  std::vector<float> lower = estimateMoments(block, order);
  for (size_t j = size; j-- > 0;) {
    const float *__restrict pivot = &lower[j * size];
    if (!(pivot[j] > 0))
      continue;
    ownPowers[j] = pivot[j];
    for (size_t i = 0; i < j; ++i) {
      float share = feedback[i * size + j] = pivot[i] / pivot[j];
      float *__restrict row = &lower[i * size];
      for (size_t k = 0; k <= i; ++k)
        row[k] -= share * pivot[k];
    }
  }
}

double ErrorFeedback::round(llvm::MutableArrayRef<float> steps, int largest,
                            Pairs pairs) const {
  size_t size = order.size();
  std::vector<float> shifts(size);
  std::vector<bool> isDone(size);
  double noise = 0;
  for (size_t i = 0; i < size; ++i) {
    size_t own = order[i];
    auto high = static_cast<float>(largest), low = -high;
    for (size_t partner : findPartners(pairs, own, numChannels, size)) {
      if (partner == size || !isDone[partner])
        continue;
      high = std::min(high, kMaxPairSum - steps[partner]);
      low = std::max(low, -kMaxPairSum - steps[partner]);
    }
    float stored =
        std::clamp(std::nearbyint(steps[own] + shifts[i]), low, high);
    float error = steps[own] - stored;
    noise += ownPowers[i] * std::pow(error + shifts[i], 2);
    steps[own] = stored;
    isDone[own] = true;
    spread(i, error, shifts.data());
  }
  return noise;
}

void ErrorFeedback::round(
    llvm::MutableArrayRef<float> weights,
    llvm::function_ref<float(size_t, float)> nearest) const {
  std::vector<float> shifts(order.size());
  for (auto [i, own] : llvm::enumerate(order)) {
    float stored = nearest(own, weights[own] + shifts[i]);
    spread(i, std::exchange(weights[own], stored) - stored, shifts.data());
  }
}

void ErrorFeedback::spread(size_t i, float error,
                           float *__restrict shifts) const {
  size_t size = order.size();
  const float *__restrict row = &feedback[i * size];
  for (size_t j = i + 1; j < size; ++j)
    shifts[j] += error * row[j];
}

} // namespace qopt
