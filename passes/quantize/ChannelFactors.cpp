#include "passes/quantize/ChannelFactors.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Filter.h"

using namespace mlir;

namespace qopt {
namespace {

constexpr float kMaxFactor = 1024;

/// The weights of a layer, or of enough of its filters, with the taps merged.
struct FilterSketch {
  explicit FilterSketch(qnn::ContractionOpInterface layer) {
    constexpr int64_t kEnoughFilters = 128;
    RankedTensorType type = qnn::getTensorType(layer.getWeights());
    qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
    int64_t count = type.getDimSize(0), size = type.getNumElements() / count;
    width = type.getShape().back();
    taps = size / width;
    sharesScale = qnn::Recipe::of(layer.getResult()).granularity ==
                  qnn::Granularity::Tensor;
    int64_t stride = layer.getNumGroups() > 1 || sharesScale
                         ? 1
                         : llvm::divideCeilSigned(count, kEnoughFilters);
    for (int64_t index = 0; index < count; index += stride) {
      Row &row = rows.emplace_back();
      row.firstChannel = index / (count / layer.getNumGroups()) * width;
      row.peaks.resize(width);
      row.powers.resize(width);
      for (int64_t tap = index * size; tap < (index + 1) * size; tap += width) {
        for (int64_t i = 0; i < width; ++i) {
          float weight = weights[tap + i];
          row.peaks[i] = std::max(row.peaks[i], std::abs(weight));
          row.powers[i] += weight * weight;
        }
      }
    }
  }

  /// For each filter, once its weights are divided by their channels' factors.
  std::vector<float> getPeaks(function_ref<float(int64_t)> getFactor) const {
    std::vector<float> peaks;
    for (const Row &row : rows) {
      float &peak = peaks.emplace_back();
      for (int64_t i = 0; i < width; ++i)
        peak = std::max(peak, row.peaks[i] / getFactor(row.firstChannel + i));
    }
    return peaks;
  }

  struct Row {
    int64_t firstChannel = 0;
    std::vector<float> peaks, powers;
  };
  std::vector<Row> rows;
  int64_t width, taps;
  bool sharesScale;
};

/// With a factor `s`, a class costs its readers `ofInput / s^2` for the
/// rounding of their input, and `ofWeights * s^2` for that of their weights.
struct ClassNoise {
  double getTotal(double factor) const {
    return ofInput / (factor * factor) + ofWeights * factor * factor + fixed;
  }
  double ofInput = 0, ofWeights = 0, fixed = 0;
};

class FactorChooser {
public:
  FactorChooser(const ChannelFlow &flow, const QuantizationPlan &plan)
      : flow(flow), owners(plan.findScaleOwners()),
        limits(flow.getNumClasses(), kMaxFactor) {
    for (qnn::ContractionOpInterface layer : flow.readers)
      if (plan.getFloatReason(layer).empty())
        readers.emplace_back(flow.find(layer.getInput()), FilterSketch(layer));
    limitByRanges();
    limitBySharedScales();
  }

  std::vector<float> choose(double minGain) const {
    // Raising channels shrinks the readers' weights, and with them their steps.
    constexpr int kRounds = 3;
    std::vector<float> factors(limits.size(), 1);
    std::vector<ClassNoise> before = predictNoise(factors), after = before;
    for (int round = 0; round < kRounds; ++round) {
      for (auto [factor, noise, limit] : llvm::zip(factors, after, limits))
        factor = findBest(noise, limit);
      after = predictNoise(factors);
    }

    llvm::IntEqClasses groups = groupClasses();
    std::vector<double> surplus(groups.getNumClasses());
    for (unsigned i = 0; i < factors.size(); ++i)
      surplus[groups[i]] +=
          before[i].getTotal(1) - minGain * after[i].getTotal(factors[i]);
    for (unsigned i = 0; i < factors.size(); ++i)
      if (!(surplus[groups[i]] > 0))
        factors[i] = 1;
    return factors;
  }

private:
  /// In parts of an octave, so that the last bits of a level do not matter.
  float findBest(const ClassNoise &noise, float limit) const {
    double parts = flow.trustsChannels ? 16 : 4;
    if (!(noise.ofInput > 0))
      return 1;
    double best = std::min<double>(
        std::pow(noise.ofInput / noise.ofWeights, 0.25), limit);
    return static_cast<float>(
        std::exp2(std::floor(parts * std::log2(std::max(best, 1.0))) / parts));
  }

  void limit(int channel, float factor) {
    float &own = limits[flow.getClass(channel)];
    own = std::min(own, factor);
  }

  /// One side of a range may be far shorter than the other, as after a swish.
  /// Lengthening it coarsens the steps, but lets the channels grow that it
  /// holds back. Trusted channels say how long it is best made.
  float chooseShortSide(qnn::RealRange range, const ChannelMap &map,
                        ArrayRef<ClassNoise> noise) const {
    constexpr float kLeastShare = 0.125;
    constexpr int kCandidates = 16;
    auto best = kLeastShare * static_cast<float>(range.getWidth());
    if (!flow.trustsChannels)
      return best;
    auto predict = [&](float side) {
      qnn::RealRange wide{std::min(range.min, -side),
                          std::max(range.max, side)};
      double sum = 0, low = std::min(range.min, 0.0F),
             high = std::max(range.max, 0.0F);
      for (int id : map.ids) {
        qnn::RealRange reach = flow.channels[id].reach;
        double share = std::min<double>(
            1, std::max(reach.max / wide.max, reach.min / wide.min));
        sum += noise[flow.getClass(id)].ofInput * share * share;
        if (share > 0 && share < 1) {
          low = std::min(low, reach.min / share);
          high = std::max(high, reach.max / share);
        }
      }
      return sum * (high - low) * (high - low);
    };
    float least = best;
    for (int i : llvm::seq(1, kCandidates + 1))
      if (float side =
              static_cast<float>(range.getMagnitude() * i / kCandidates);
          side > least && predict(side) < predict(best))
        best = side;
    return best;
  }

  void limitByRanges() {
    // A sum that gets an operand far wider than itself would stay in float.
    constexpr float kUnroundedRoom = 4;
    limits[ChannelFlow::kPinned] = 1;
    for (auto [id, channel] : llvm::enumerate(flow.channels))
      limit(static_cast<int>(id), channel.cap);
    std::vector<ClassNoise> noise =
        predictNoise(std::vector<float>(limits.size(), 1));
    DenseSet<Value> rounded(owners.begin(), owners.end());
    for (const auto &[value, map] : flow.maps) {
      std::optional<qnn::RealRange> range = qnn::getChosenRange(value);
      if (!range || !(rounded.contains(value) ||
                      llvm::any_of(value.getUsers(),
                                   llvm::IsaPred<qnn::AddOp, qnn::SubOp>)))
        continue;
      float room = rounded.contains(value) ? 1 : kUnroundedRoom;
      float least = chooseShortSide(*range, map, noise);
      for (int id : map.ids) {
        qnn::RealRange reach = flow.channels[id].reach;
        if (reach.max > 0)
          limit(id, room * std::max(range->max, least) / reach.max);
        if (reach.min < 0)
          limit(id, room * std::min(range->min, -least) / reach.min);
        // Nothing says how large a silent channel is when it does fire.
        if (reach.getMagnitude() == 0)
          limit(id, 1);
      }
    }
  }

  /// A filter that grows past the others would coarsen them all.
  void limitBySharedScales() {
    for (qnn::ContractionOpInterface layer : flow.writers) {
      qnn::Granularity granularity =
          qnn::Recipe::of(layer.getResult()).granularity;
      if (granularity == qnn::Granularity::Channel)
        continue;
      std::vector<float> peaks;
      if (granularity == qnn::Granularity::Tensor)
        peaks = FilterSketch(layer).getPeaks([](int64_t) { return 1.0F; });
      float largest = peaks.empty() ? 0 : *llvm::max_element(peaks);
      for (auto [i, id] : llvm::enumerate(flow.find(layer.getResult())->ids))
        limit(id, largest > 0 ? largest / peaks[i] : 1);
    }
  }

  /// For each class, the mean square of the steps on which it is rounded.
  std::vector<double> getSquaredSteps(ArrayRef<float> factors) const {
    std::vector<double> sums(factors.size()), counts(factors.size());
    for (Value owner : owners) {
      const ChannelMap *map = flow.find(owner);
      std::optional<qnn::RealRange> range = qnn::getChosenRange(owner);
      if (!map || !range || !range->isFinite())
        continue;
      double step = coverRaised(*range, *map, flow, factors).getWidth() /
                    ((1 << qnn::Recipe::of(owner).activationBits) - 1);
      for (int id : map->ids) {
        sums[flow.getClass(id)] += step * step;
        ++counts[flow.getClass(id)];
      }
    }
    for (auto [sum, count] : llvm::zip(sums, counts))
      sum /= std::max(count, 1.0);
    return sums;
  }

  /// Relative to the power of each reader's result.
  std::vector<ClassNoise> predictNoise(ArrayRef<float> factors) const {
    std::vector<ClassNoise> noise(factors.size());
    std::vector<double> squaredSteps = getSquaredSteps(factors);
    for (const auto &reader : readers) {
      ArrayRef<int> ids = reader.first->ids;
      const FilterSketch &sketch = reader.second;
      auto getPower = [&](int64_t channel) {
        double rms = flow.channels[ids[channel]].rms;
        return rms * rms;
      };
      auto getFactor = [&](int64_t channel) {
        return factors[flow.getClass(ids[channel])];
      };
      std::vector<float> peaks = sketch.getPeaks(getFactor);
      if (sketch.sharesScale)
        llvm::fill(peaks, float{*llvm::max_element(peaks)});
      std::vector<double> gains(ids.size()), steps(ids.size());
      double signal = 0;
      for (auto [row, peak] : llvm::zip(sketch.rows, peaks)) {
        double step = double{peak} / kMaxWeight;
        for (int64_t i = 0; i < sketch.width; ++i) {
          gains[row.firstChannel + i] += row.powers[i];
          steps[row.firstChannel + i] += step * step;
        }
      }
      for (auto [channel, gain] : llvm::enumerate(gains))
        signal += gain * getPower(static_cast<int64_t>(channel));
      for (int64_t channel : llvm::seq<int64_t>(signal > 0 ? ids.size() : 0)) {
        unsigned index = flow.getClass(ids[channel]);
        noise[index].ofInput += gains[channel] * squaredSteps[index] / signal;
        double ofWeights = steps[channel] * static_cast<double>(sketch.taps) *
                           getPower(channel) / signal;
        // The step of a filter that reads one channel shrinks with it.
        if (sketch.width == 1 && !sketch.sharesScale)
          noise[index].fixed += ofWeights * std::pow(getFactor(channel), 2);
        else
          noise[index].ofWeights += ofWeights;
      }
    }
    return noise;
  }

  /// The classes that share a tensor change together, or not at all.
  llvm::IntEqClasses groupClasses() const {
    llvm::IntEqClasses groups(limits.size());
    for (const auto &[value, map] : flow.maps) {
      std::optional<unsigned> first;
      for (int id : map.ids)
        if (unsigned own = flow.getClass(id); own != ChannelFlow::kPinned)
          first = groups.join(first.value_or(own), own);
    }
    groups.compress();
    return groups;
  }

  const ChannelFlow &flow;
  std::vector<Value> owners;
  std::vector<float> limits;
  std::vector<std::pair<const ChannelMap *, FilterSketch>> readers;
};
} // namespace

qnn::RealRange coverRaised(qnn::RealRange range, const ChannelMap &map,
                           const ChannelFlow &flow, ArrayRef<float> factors) {
  for (int id : map.ids) {
    qnn::RealRange reach = flow.channels[id].reach;
    if (float factor = factors[flow.getClass(id)]; factor > 1)
      range = {std::min(range.min, factor * reach.min),
               std::max(range.max, factor * reach.max)};
  }
  return range;
}

std::vector<float> chooseFactors(const ChannelFlow &flow,
                                 const QuantizationPlan &plan, double minGain) {
  return FactorChooser(flow, plan).choose(minGain);
}

} // namespace qopt
