// A narrower range rounds more finely, and clips more. The two errors seldom
// harm the outputs equally, so each is injected into the float model, and what
// arrives at the outputs gives its weight.

#include "lib/calibration/Methods.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Figures.h"
#include "lib/tuning/Refine.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

using namespace mlir;

namespace qopt {
namespace {

/// One kind of error in one tensor.
struct Probe {
  /// The relative noise at the outputs, for each unit of squared error in the
  /// tensor.
  double getGain() const {
    double total = 0;
    for (const NoiseMeter &meter : atOutputs)
      total += meter.getRatio();
    return total / injected;
  }

  qnn::RealRange range;
  /// 0 only clips.
  float step;
  double injected = 0;
  std::vector<NoiseMeter> atOutputs = {};
};

struct RangeChoice {
  Value value;
  const Histogram *histogram;
  qnn::RealRange seen;
  qnn::Recipe recipe;
  Probe rounding, clipping;
};

/// Null if it changes nothing.
SharedTensor injectError(const Tensor &tensor, Probe &probe) {
  auto changed = std::make_shared<Tensor>(tensor);
  auto *values = reinterpret_cast<float *>(changed->bytes.data());
  double energy = 0;
  for (size_t i = 0, count = changed->getNumElements(); i < count; ++i) {
    float value = values[i];
    // Adding and taking away 1.5 * 2^23 rounds, with no call to the library.
    values[i] = probe.step > 0
                    ? (value / probe.step + 0x1.8p23F - 0x1.8p23F) * probe.step
                    : std::clamp(value, probe.range.min, probe.range.max);
    energy += double{values[i] - value} * (values[i] - value);
  }
  probe.injected += energy;
  return energy > 0 ? changed : nullptr;
}

LogicalResult measureGains(const Evaluator::Visit &visit,
                           MutableArrayRef<RangeChoice> choices) {
  const StagedModel &model = visit.models[0];
  FailureOr<StagedModel::Trace> base = model.run(visit.inputs);
  if (failed(base))
    return failure();
  size_t numOutputs = base->outputs.size() - choices.size(), tap = numOutputs;
  for (RangeChoice &choice : choices) {
    for (Probe *probe : {&choice.rounding, &choice.clipping}) {
      SharedTensor changed = injectError(*base->outputs[tap], *probe);
      FailureOr<StagedModel::Trace> trace =
          changed ? model.run(visit.inputs, &*base, {{tap, changed}}) : base;
      if (failed(trace))
        return failure();
      probe->atOutputs.resize(numOutputs);
      for (auto [meter, expected, got] :
           llvm::zip(probe->atOutputs, base->outputs, trace->outputs))
        if (isFloat(expected->type))
          meter.add(*expected, *got);
    }
    ++tap;
  }
  return success();
}

std::optional<RangeChoice> prepareChoice(Value value,
                                         const CalibrationTable &table) {
  // The probe clips more than any choice would, so that most samples show it.
  constexpr double kProbeWeight = 0.125;
  qnn::Recipe recipe = qnn::Recipe::of(value);
  StringAttr name = qnn::getTensorName(value);
  std::optional<qnn::RealRange> seen = qnn::getCalibratedRange(value);
  auto found = table.distributions.find(name ? getTableKey(name) : "");
  if (found == table.distributions.end() || !seen || !seen->isFinite() ||
      seen->getWidth() == 0 || recipe.method || !recipe.observer.empty() ||
      recipe.threshold || recipe.range)
    return std::nullopt;
  recipe.symmetric = recipe.isSymmetric();
  const Histogram &histogram = found->second.histogram;
  auto step =
      static_cast<float>(chooseActivationParams(*seen, recipe).getScale());
  return RangeChoice{
      value,         &histogram,
      *seen,         recipe,
      {*seen, step}, {keepByError(histogram, *seen, recipe, kProbeWeight), 0}};
}

} // namespace

LogicalResult chooseRanges(Evaluator &evaluator, const SampleStore &samples,
                           const CalibrationTable &table) {
  QuantizationPlan plan(getEntry(evaluator.getModel()).front());
  std::vector<RangeChoice> choices;
  std::vector<Value> tensors;
  for (Value value : plan.findScaleOwners()) {
    if (std::optional<RangeChoice> choice = prepareChoice(value, table)) {
      choices.push_back(std::move(*choice));
      tensors.push_back(value);
    }
  }
  // Each of a tensor's two probes runs half of the model, on average.
  FailureOr<Selection> selection =
      evaluator.selectAffordable(samples, static_cast<double>(choices.size()));
  if (failed(selection) || failed(evaluator.forEachBatch(
                               "choosing ranges", returning(tensors), samples,
                               *selection, [&](const Evaluator::Visit &visit) {
                                 return measureGains(visit, choices);
                               })))
    return failure();

  // Where the probes showed nothing, clipping is presumed to be costly.
  constexpr double kLeastWeight = 1, kPresumedWeight = 16;
  for (const RangeChoice &choice : choices) {
    double weight = choice.clipping.getGain() / choice.rounding.getGain();
    weight = std::isfinite(weight) ? std::max(weight, kLeastWeight)
                                   : kPresumedWeight;
    qnn::RealRange kept =
        keepByError(*choice.histogram, choice.seen, choice.recipe, weight);
    qnn::setChosenRange(
        choice.value, {std::clamp(kept.min, choice.seen.min, choice.seen.max),
                       std::clamp(kept.max, choice.seen.min, choice.seen.max)});
  }
  return success();
}

} // namespace qopt
