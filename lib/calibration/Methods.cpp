#include "lib/calibration/Methods.h"

#include <numeric>

using llvm::ArrayRef;

namespace qopt {

using qnn::RealRange;

static double getTotal(ArrayRef<uint64_t> counts) {
  return static_cast<double>(
      std::accumulate(counts.begin(), counts.end(), uint64_t{0}));
}

/// Leaves no bin empty, and makes them sum to 1. False if all were empty.
static bool smooth(std::vector<double> &bins) {
  constexpr double kFloor = 1e-4;
  auto empty = static_cast<double>(llvm::count(bins, 0.0));
  double filled = static_cast<double>(bins.size()) - empty;
  double total = std::accumulate(bins.begin(), bins.end(), 0.0);
  if (filled == 0)
    return false;
  for (double &bin : bins)
    bin =
        (bin == 0 ? kFloor : std::max(bin - kFloor * empty / filled, kFloor)) /
        total;
  return true;
}

double measureDivergence(ArrayRef<uint64_t> counts, int reach, int levels) {
  size_t outside = counts.size() / 2 - reach;
  ArrayRef<uint64_t> kept = counts.drop_front(outside).drop_back(outside);
  std::vector<double> exact(kept.begin(), kept.end()), merged(kept.size());
  exact.front() += getTotal(counts.take_front(outside));
  exact.back() += getTotal(counts.take_back(outside));
  size_t run = kept.size() / levels;
  for (int level = 0; level < levels; ++level) {
    size_t first = level * run;
    size_t size = level + 1 == levels ? kept.size() - first : run;
    auto filled = static_cast<double>(
        size - llvm::count(ArrayRef(exact).slice(first, size), 0.0));
    double total = getTotal(kept.slice(first, size));
    for (size_t i = first; i < first + size; ++i)
      merged[i] = exact[i] == 0 ? 0 : total / filled;
  }
  if (!smooth(exact) || !smooth(merged))
    return INFINITY;
  double divergence = 0;
  for (auto [p, q] : llvm::zip(exact, merged))
    divergence += p * std::log(p / q);
  return divergence;
}

int findEntropyReach(ArrayRef<uint64_t> counts, int levels) {
  constexpr int kMaxCandidates = 256;
  int whole = static_cast<int>(counts.size() / 2), best = whole;
  double least = INFINITY;
  for (int reach = whole; reach >= levels / 2;
       reach -= 1 + whole / kMaxCandidates) {
    if (double score = measureDivergence(counts, reach, levels);
        score <= least && std::isfinite(score)) {
      least = score;
      best = reach;
    }
  }
  return best;
}

static RealRange makeRange(double min, double max) {
  return {static_cast<float>(min), static_cast<float>(max)};
}

static RealRange keepByEntropy(const Histogram &histogram, RealRange seen,
                               int bits) {
  double width = histogram.getWidth();
  int used =
      std::min<int>(Histogram::kMiddle,
                    static_cast<int>(std::lround(seen.getMagnitude() / width)));
  // With no negative values, all the levels serve one side.
  int levels = (seen.min < 0 ? 1 << bits : 2 << bits) - 1;
  int reach = findEntropyReach(
      ArrayRef(histogram.counts).slice(Histogram::kMiddle - used, 2 * used + 1),
      levels);
  return makeRange(-(reach + 0.5) * width, (reach + 0.5) * width);
}

static RealRange keepBySigmas(const Distribution &distribution, RealRange seen,
                              double sigmas) {
  double mean = distribution.sum / distribution.count;
  double variance =
      distribution.sumOfSquares / distribution.count - mean * mean;
  double threshold =
      std::abs(mean) + sigmas * std::sqrt(std::max(variance, 0.0));
  // Cutting off less would gain nothing.
  return threshold < 0.95 * seen.getMagnitude()
             ? makeRange(-threshold, threshold)
             : seen;
}

static RealRange keepByPercentile(const Histogram &histogram,
                                  double percentile) {
  auto findEnd = [&](int bin, int step) {
    double left =
        (1 - percentile / 100) *
        (getTotal(histogram.counts) + static_cast<double>(histogram.zeros));
    for (; bin != Histogram::kMiddle; bin += step)
      if (left -= static_cast<double>(histogram.counts[bin]); left < 0)
        break;
    return histogram.getCentre(bin) - step * histogram.getWidth() / 2;
  };
  return makeRange(findEnd(0, 1), findEnd(Histogram::kBins - 1, -1));
}

/// A value within the range errs evenly within a step.
static double measureSquaredError(const Histogram &histogram, double min,
                                  double max, double step, double clipWeight) {
  double error = 0, width = histogram.getWidth();
  for (auto [bin, count] : llvm::enumerate(histogram.counts)) {
    double x = (static_cast<double>(bin) - Histogram::kMiddle) * width;
    double cut = std::max({min - x, x - max, 0.0});
    error += static_cast<double>(count) *
             std::max(clipWeight * cut * cut, step * step / 12);
  }
  return error;
}

/// Moves one end at a time, or both together if the scale is symmetric.
RealRange keepByError(const Histogram &histogram, RealRange seen,
                      const qnn::Recipe &recipe, double clipWeight) {
  constexpr int kCandidates = 64;
  bool isSymmetric = recipe.symmetric.value_or(false) && seen.min < 0;
  double whole[] = {std::min(seen.min, 0.0F), std::max(seen.max, 0.0F)};
  if (isSymmetric)
    whole[1] = -(whole[0] = -seen.getMagnitude());
  double best[] = {whole[0], whole[1]}, least = INFINITY;
  for (int end : {1, 0, 1}) {
    for (int i = 0; i < kCandidates; ++i) {
      double trial[] = {best[0], best[1]};
      trial[end] = whole[end] * std::exp2(-i / 12.0);
      if (isSymmetric)
        trial[1 - end] = -trial[end];
      double step = (trial[1] - trial[0]) / ((1 << recipe.activationBits) - 1);
      if (double error = measureSquaredError(histogram, trial[0], trial[1],
                                             step, clipWeight);
          error < least) {
        least = error;
        llvm::copy(trial, best);
      }
    }
  }
  return makeRange(best[0], best[1]);
}

static RealRange applyMethod(const Distribution &distribution, RealRange seen,
                             const qnn::Recipe &recipe) {
  switch (recipe.method.value_or(qnn::CalibrationMethod::MinMax)) {
  case qnn::CalibrationMethod::MinMax:
    return seen;
  case qnn::CalibrationMethod::MovingAverage:
    return makeRange(distribution.averageMin.value,
                     distribution.averageMax.value);
  case qnn::CalibrationMethod::MeanSigma:
    return keepBySigmas(distribution, seen, recipe.sigmas);
  case qnn::CalibrationMethod::Percentile:
    return keepByPercentile(distribution.histogram, recipe.percentile);
  case qnn::CalibrationMethod::Entropy:
    return keepByEntropy(distribution.histogram, seen, recipe.activationBits);
  case qnn::CalibrationMethod::Mse:
    return keepByError(distribution.histogram, seen, recipe);
  }
  llvm_unreachable("unknown method");
}

RealRange chooseRange(const Distribution &distribution, RealRange seen,
                      const qnn::Recipe &recipe) {
  if (distribution.count == 0 || seen.getWidth() == 0)
    return seen;
  RealRange kept = applyMethod(distribution, seen, recipe);
  kept = {std::max(kept.min, seen.min), std::min(kept.max, seen.max)};
  return kept.min < kept.max ? kept : seen;
}

} // namespace qopt
