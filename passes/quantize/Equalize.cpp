#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/ChannelFactors.h"
#include "passes/quantize/FlipChannels.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Rescale.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EQUALIZEPASS
#include "passes/quantize/Passes.h.inc"

namespace {
class Equalizer {
public:
  Equalizer(const ChannelFlow &flow, std::vector<float> factors)
      : flow(flow), factors(std::move(factors)) {}

  void run() {
    for (qnn::ContractionOpInterface layer : flow.writers) {
      std::vector<float> outputs = getFactors(layer.getResult()), inputs;
      if (llvm::is_contained(flow.readers, layer))
        inputs = invertFactors(getFactors(layer.getInput()));
      if (!inputs.empty() || !outputs.empty())
        scaleWeights(layer, inputs, outputs);
    }
    for (OpOperand *addend : flow.addends)
      if (auto own = getFactors(addend->getOwner()->getResult(0)); !own.empty())
        scaleConstant(*addend, own);
    for (const auto &[value, map] : flow.maps)
      if (auto own = getFactors(value); !own.empty())
        update(value, map, own);
  }

private:
  /// Nothing if they are all 1.
  std::vector<float> getFactors(Value value) const {
    std::vector<float> own;
    for (int id : flow.find(value)->ids)
      own.push_back(factors[flow.getClass(id)]);
    if (llvm::all_of(own, [](float factor) { return factor == 1; }))
      own.clear();
    return own;
  }

  void update(Value value, const ChannelMap &map, ArrayRef<float> own) const {
    std::optional<qnn::RealRange> seen = qnn::getCalibratedRange(value), chosen;
    if (qnn::getAnnotation(value, qnn::kChosenRangeAttr))
      chosen = qnn::getChosenRange(value);
    if (llvm::is_contained(flow.multiplied, value)) {
      Value product =
          multiplyChannels(value, own, seen.value_or(qnn::RealRange()));
      value.replaceAllUsesExcept(product, product.getDefiningOp());
      value = product;
    } else if (auto levels = qnn::getChannelLevels(value);
               levels && map.variesOnlyLast() &&
               levels->isComplete(own.size())) {
      levels->scale(own);
      qnn::setChannelLevels(value, *levels);
    } else {
      qnn::removeChannelLevels(value);
    }
    if (seen)
      qnn::setCalibratedRange(value, coverRaised(*seen, map, flow, factors));
    if (chosen)
      qnn::setChosenRange(value, coverRaised(*chosen, map, flow, factors));
  }

  const ChannelFlow &flow;
  /// One for each class.
  std::vector<float> factors;
};

LogicalResult equalize(func::FuncOp function) {
  // A change rests on each channel's own levels, so it should be worth it.
  constexpr double kFastGain = 2, kThoroughGain = 1.1;
  qnn::Recipe recipe = qnn::Recipe::ofModel(function);
  // That scheme is there to give MXNet's own numbers.
  if (recipe.scheme == qnn::Scheme::Mxnet)
    return success();
  bool isFast = recipe.effort == qnn::Effort::Fast &&
                !recipe.trustChannels.value_or(false);
  QuantizationPlan plan(function.front());
  if (recipe.trustChannels.value_or(false))
    flipChannels(ChannelFlow(function.front(), plan));
  ChannelFlow flow(function.front(), plan);
  Equalizer(flow, chooseFactors(flow, plan, isFast ? kFastGain : kThoroughGain))
      .run();
  qnn::eraseDeadOps(function.front());
  return success();
}

struct EqualizePass final : impl::EqualizePassBase<EqualizePass> {
  void runOnOperation() override {
    if (failed(qnn::forEachGraph(getOperation(), equalize)))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
