#include "dialects/qnn/Recipe.h"
#include "passes/prepare/Passes.h"
#include "passes/prepare/Slicing.h"
#include "passes/quantize/Plan.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_CHOOSESLICESPASS
#include "passes/prepare/Passes.h.inc"

namespace {
constexpr int64_t kMaxSlices = 32;
/// Ratios of power: 30, 6 and 3 dB.
constexpr double kQuietEnough = 1000, kLeastGain = 4, kNearBest = 2;

/// Predicts powers in a layer's result, as if its inputs were independent. The
/// input channels must be the weights' last axis.
class SlicingModel {
public:
  SlicingModel(qnn::ContractionOpInterface layer, qnn::RealRange range,
               qnn::ChannelLevels channels)
      : range(range), levels(std::move(channels)),
        numChannels(static_cast<int64_t>(levels.peaks.size())),
        taps(layer.getReductionSize() / numChannels),
        inputSteps((1 << qnn::Recipe::of(qnn::skipPad(layer.getInput()))
                             .activationBits) -
                   1),
        weightSteps(static_cast<double>(
            qnn::getLargest(qnn::Recipe::of(layer.getResult()).weightBits))),
        weightPowers(numChannels) {
    RankedTensorType type = qnn::getTensorType(layer.getWeights());
    qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
    weightPeaks.resize(type.getDimSize(0) * numChannels);
    for (int64_t i : llvm::seq(type.getNumElements())) {
      int64_t channel = i % numChannels, filter = i / (taps * numChannels);
      weightPowers[channel] += double{weights[i]} * weights[i];
      float &peak = weightPeaks[filter * numChannels + channel];
      peak = std::max(peak, std::abs(weights[i]));
    }
  }

  qnn::RealRange getRange(int64_t first, int64_t step) const {
    float peak = *llvm::max_element(ArrayRef(levels.peaks).slice(first, step));
    return {std::clamp(range.min, -peak, 0.0F),
            std::clamp(range.max, 0.0F, peak)};
  }

  /// Nothing if the layer is best left whole.
  std::optional<int64_t> chooseStep() const {
    SmallVector<std::pair<double, int64_t>> options;
    for (int64_t slices : llvm::seq_inclusive<int64_t>(1, kMaxSlices))
      if (numChannels % slices == 0)
        options.emplace_back(getNoise(numChannels / slices),
                             numChannels / slices);
    double whole = options.front().first;
    double least = llvm::min_element(options)->first;
    if (whole * kQuietEnough <= getSignal() || whole <= kLeastGain * least)
      return std::nullopt;
    return llvm::find_if(options,
                         [&](const auto &option) {
                           return option.first <= kNearBest * least;
                         })
        ->second;
  }

private:
  double getSignal() const {
    double signal = 0;
    for (auto [rms, power] : llvm::zip(levels.rms, weightPowers))
      signal += power * rms * rms;
    return signal;
  }

  double getNoise(int64_t step) const {
    double noise = 0;
    for (int64_t first = 0; first < numChannels; first += step) {
      double inputError =
          std::pow(getRange(first, step).getWidth() / inputSteps, 2) / 12;
      double weightError = 0;
      for (size_t at = first; at < weightPeaks.size(); at += numChannels)
        weightError +=
            std::pow(*llvm::max_element(ArrayRef(weightPeaks).slice(at, step)) /
                         weightSteps,
                     2) /
            12;
      for (int64_t channel : llvm::seq(first, first + step)) {
        double power = std::pow(levels.rms[channel], 2);
        // Rounding can at worst wipe a channel out.
        noise += std::min(inputError, power) * weightPowers[channel] +
                 weightError * static_cast<double>(taps) * power;
      }
    }
    return noise;
  }

  qnn::RealRange range;
  qnn::ChannelLevels levels;
  int64_t numChannels, taps;
  double inputSteps, weightSteps;
  /// For each channel, and for each channel of each filter.
  std::vector<double> weightPowers;
  std::vector<float> weightPeaks;
};

bool sliceIfUneven(qnn::ContractionOpInterface layer, UniqueNames &names) {
  if (qnn::Recipe::of(layer.getResult()).sliceStep != qnn::Recipe::kAutoStep ||
      layer.getNumGroups() > 1 || !findSlicingObstacle(layer, 1).empty() ||
      !isFiniteConstant(layer.getWeights()))
    return false;
  std::optional<qnn::ChannelLevels> levels = findInputLevels(layer);
  std::optional<qnn::RealRange> range = findRange(layer.getInput());
  if (!levels || !range || !range->isFinite())
    return false;
  SlicingModel model(layer, *range, std::move(*levels));
  std::optional<int64_t> step = model.chooseStep();
  if (!step)
    return false;
  emitRemark(layer.getLoc()) << "sliced with a step of " << *step;
  for (auto [index, slice] :
       llvm::enumerate(sliceChannels(layer, *step, names)))
    qnn::setCalibratedRange(
        slice, model.getRange(static_cast<int64_t>(index) * *step, *step));
  return true;
}

struct ChooseSlicesPass final : impl::ChooseSlicesPassBase<ChooseSlicesPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    createFuseConstantPass()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      UniqueNames names(function);
      bool hasSliced = false;
      function.walk([&](qnn::BiasOpInterface layer) {
        hasSliced |=
            sliceIfUneven(cast<qnn::ContractionOpInterface>(*layer), names);
      });
      if (hasSliced && failed(fuseConstants(function)))
        return signalPassFailure();
    }
  }
};
} // namespace
} // namespace qopt
