#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Attention.h"
#include "passes/quantize/Filter.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Rescale.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_SMOOTHCHANNELSPASS
#include "passes/quantize/Passes.h.inc"

namespace {

/// Enough to estimate a layer's noise.
constexpr int64_t kSampledFilters = 128;
/// The multiply must buy at least 1 dB.
constexpr double kMaxNoiseRatio = 0.8;
/// Ordinary channels keep this much room for values that calibration missed.
constexpr float kHeadroom = 2;

/// The layers that read one tensor, and what is known of it.
struct Group {
  std::vector<float> getFactors(float limit) const {
    std::vector<float> factors;
    for (float peak : levels.peaks)
      factors.push_back(std::max(1.0F, peak / limit));
    return factors;
  }
  qnn::RealRange getRange(float limit) const {
    return {std::max(range.min, -limit), std::min(range.max, limit)};
  }
  double estimateNoise(float limit) const;
  std::optional<float> chooseLimit() const;

  SmallVector<qnn::DenseOp> layers;
  qnn::RealRange range;
  qnn::ChannelLevels levels;
};

/// Proportional to the power of the error in the layers' results. Each
/// operand's step is weighted by the power of the other operand.
double Group::estimateNoise(float limit) const {
  std::vector<float> factors = getFactors(limit);
  auto numChannels = static_cast<int64_t>(factors.size());
  double inputStep = getRange(limit).getWidth() / UINT8_MAX, inputPower = 0,
         noise = 0;
  for (auto [rms, factor] : llvm::zip(levels.rms, factors))
    inputPower += std::pow(rms / factor, 2);
  for (qnn::DenseOp layer : layers) {
    qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
    int64_t numFilters = layer.getWeights().getType().getDimSize(0);
    int64_t stride = llvm::divideCeilSigned(numFilters, kSampledFilters);
    for (int64_t filter = 0; filter < numFilters; filter += stride) {
      double peak = 0, power = 0;
      for (int64_t i = 0; i < numChannels; ++i) {
        double weight = weights[filter * numChannels + i] * factors[i];
        peak = std::max(peak, std::abs(weight));
        power += weight * weight;
      }
      noise += static_cast<double>(stride) *
               (power * std::pow(inputStep, 2) +
                inputPower * std::pow(peak / kMaxWeight, 2));
    }
  }
  return noise;
}

/// The magnitude to which the larger channels are brought down, if any.
std::optional<float> Group::chooseLimit() const {
  constexpr int kMaxHalfOctaves = 32;
  std::vector<float> peaks = levels.peaks;
  llvm::sort(peaks);
  // Channels that never fired say nothing of the usual size.
  ArrayRef<float> live = ArrayRef(peaks).drop_while(std::logical_not<>());
  std::optional<float> best;
  double lowest = kMaxNoiseRatio * estimateNoise(INFINITY);
  for (int i = 1; i <= kMaxHalfOctaves && !live.empty(); ++i) {
    float limit = live.back() * std::exp2(-0.5F * static_cast<float>(i));
    if (limit < kHeadroom * live[(live.size() - 1) / 2])
      break;
    if (double noise = estimateNoise(limit); noise < lowest) {
      lowest = noise;
      best = limit;
    }
  }
  return best;
}

void apply(Value input, const Group &group, float limit) {
  std::vector<float> factors = group.getFactors(limit);
  Value equalized =
      multiplyChannels(input, invertFactors(factors), group.getRange(limit));
  for (qnn::DenseOp layer : group.layers) {
    scaleWeights(layer, factors);
    layer.getInputMutable().assign(equalized);
  }
}

/// Raises each group of the input to the peak of the largest.
void scaleGroupsOf(qnn::ConvOp layer) {
  // A group that calibration found silent may not stay so.
  constexpr float kLeastFactor = 0x1p-10F;
  Value input = qnn::skipPad(layer.getInput());
  std::optional<qnn::ChannelLevels> levels = findInputLevels(layer);
  std::optional<qnn::RealRange> range = findRange(input);
  if (!levels || !range || !range->isFinite() || range->getMagnitude() == 0)
    return;
  auto peak = static_cast<float>(range->getMagnitude());
  size_t size = levels->peaks.size() / layer.getNumGroups();
  std::vector<float> factors;
  for (size_t first = 0; first < levels->peaks.size(); first += size) {
    float own = *llvm::max_element(ArrayRef(levels->peaks).slice(first, size));
    factors.insert(factors.end(), size,
                   own == 0 ? 1 : std::clamp(own / peak, kLeastFactor, 1.0F));
  }
  scaleWeights(layer, factors);
  Value raised = multiplyChannels(input, invertFactors(factors),
                                  {range->min < 0 ? -peak : 0, peak});
  if (input != layer.getInput()) {
    Operation *pad = OpBuilder(layer).clone(*layer.getInput().getDefiningOp());
    pad->setOperand(0, raised);
    raised = pad->getResult(0);
  }
  layer.getInputMutable().assign(raised);
}

void scaleGroups(func::FuncOp function) {
  for (qnn::ConvOp layer : function.getOps<qnn::ConvOp>()) {
    qnn::Recipe recipe = qnn::Recipe::of(layer);
    if (recipe.granularity == qnn::Granularity::Group && !recipe.restore &&
        layer.getNumGroups() > 1 && qnn::isFloatTensor(layer) &&
        qnn::getConstant(layer.getWeights()))
      scaleGroupsOf(layer);
  }
  qnn::eraseDeadOps(function.front());
}

void lowerOutliers(func::FuncOp function) {
  QuantizationPlan plan(function.front());
  SmallVector<std::pair<Value, Group>> groups;
  qnn::forEachValue(function, [&](Value value) {
    std::optional<qnn::ChannelLevels> levels = qnn::getChannelLevels(value);
    std::optional<qnn::RealRange> range = qnn::getCalibratedRange(value);
    // Between two integer ops, a multiply would split one kernel in three.
    Operation *producer = value.getDefiningOp();
    if (!levels || !range || !range->isFinite() ||
        qnn::hasOwnKey(value, "threshold") ||
        !qnn::Recipe::of(value).equalize ||
        (producer && plan.getFloatReason(producer).empty()))
      return;
    Group group{{}, *range, std::move(*levels)};
    for (Operation *user : value.getUsers()) {
      auto layer = dyn_cast<qnn::DenseOp>(user);
      if (layer && layer.getInput() == value &&
          plan.getFloatReason(layer).empty() &&
          llvm::all_equal(
              {static_cast<size_t>(layer.getWeights().getType().getDimSize(1)),
               group.levels.peaks.size(), group.levels.rms.size()}))
        group.layers.push_back(layer);
    }
    if (!group.layers.empty())
      groups.emplace_back(value, std::move(group));
  });
  for (const auto &[value, group] : groups)
    if (std::optional<float> limit = group.chooseLimit())
      apply(value, group, *limit);
}

void applyThreshold(Value value) {
  qnn::Recipe recipe = qnn::Recipe::of(value);
  if (!qnn::isFloatTensor(value) || qnn::getConstant(value) ||
      !(recipe.threshold || recipe.range))
    return;
  qnn::RealRange range =
      recipe.getRange(findRange(value).value_or(qnn::RealRange{-1, 1}));
  qnn::setCalibratedRange(value, range);
  qnn::setChosenRange(value, range);
}

struct SmoothChannelsPass final
    : impl::SmoothChannelsPassBase<SmoothChannelsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(qnn::addSchemeKeys(getOperation(), scheme)) ||
        failed(qnn::forEachGraph(getOperation(), [](func::FuncOp function) {
          smoothChannels(function);
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace

void smoothChannels(func::FuncOp function) {
  qnn::Recipe recipe = qnn::Recipe::ofModel(function);
  qnn::forEachValue(function, applyThreshold);
  scaleGroups(function);
  // TensorRT, for which the symmetric scheme is, fuses attention as written. In
  // integers, a softmax has a rule of its own.
  if (recipe.scheme == qnn::Scheme::Affine && !recipe.integerOnly)
    deferSoftmaxDivisions(function.front());
  if (recipe.scheme != qnn::Scheme::Mxnet)
    lowerOutliers(function);
  qnn::eraseDeadOps(function.front());
}

} // namespace qopt
