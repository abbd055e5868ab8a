#include "dialects/qnn/Elements.h"
#include "dialects/qnn/FixedPoint.h"
#include "lib/execution/Signature.h"
#include "lib/runtime/Threads.h"
#include "lib/tuning/ErrorFeedback.h"
#include "lib/tuning/Refine.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

#include "llvm/Support/ThreadPool.h"

using namespace mlir;

namespace qopt {

static bool asksForFeedback(qnn::ContractionOpInterface layer,
                            const QuantizationPlan &plan) {
  qnn::Recipe recipe = qnn::Recipe::of(layer.getResult());
  qnn::ContractionAxes axes = layer.getAxes();
  return recipe.gptq.value_or(recipe.effort == qnn::Effort::Thorough) &&
         plan.getFloatReason(layer).empty() && qnn::hasFilters(layer) &&
         axes.weightsOutput == 0 &&
         axes.weightsInput ==
             qnn::getTensorType(layer.getWeights()).getRank() - 1;
}

/// A pad that lies on the window's axes only is taken into the sliding.
static Value findSlidInput(qnn::ContractionOpInterface layer) {
  auto pad = layer.getInput().getDefiningOp<qnn::PadOp>();
  auto isSpatial = [](ArrayRef<int64_t> sizes) {
    return sizes.front() == 0 && sizes.back() == 0;
  };
  return pad && isa<qnn::ConvOp>(layer) && isSpatial(pad.getLow()) &&
                 isSpatial(pad.getHigh())
             ? qnn::skipPad(pad)
             : layer.getInput();
}

static Sliding describeSliding(qnn::ContractionOpInterface layer) {
  Sliding sliding{{},
                  layer.getNumGroups(),
                  qnn::getTensorType(layer.getWeights()).getShape().back()};
  auto conv = dyn_cast<qnn::ConvOp>(*layer);
  if (!conv)
    return sliding;
  qnn::Window window = conv.getGeometry();
  for (int64_t i : llvm::seq(window.getRank())) {
    Sliding::Axis axis{window.sizes[i], window.strides[i], window.dilations[i],
                       window.padsBefore[i], window.padsAfter[i]};
    if (findSlidInput(layer) != layer.getInput()) {
      auto pad = layer.getInput().getDefiningOp<qnn::PadOp>();
      axis.padBefore += pad.getLow()[i + 1];
      axis.padAfter += pad.getHigh()[i + 1];
    }
    sliding.axes.push_back(axis);
  }
  return sliding;
}

/// A short filter's error depends on the luck of a few weights, so some
/// slightly coarser scale often does far better than the finest.
static int countScalesToTry(const qnn::Recipe &recipe, int64_t filterSize) {
  constexpr int64_t kLongestFilter = 128;
  constexpr int kScales = 32;
  bool isFree = recipe.granularity == qnn::Granularity::Channel &&
                recipe.scheme != qnn::Scheme::Mxnet && recipe.weightBits == 8;
  return isFree && filterSize <= kLongestFilter ? kScales : 1;
}

static void roundLayer(qnn::ContractionOpInterface layer,
                       const Moments &moments,
                       llvm::ThreadPoolInterface &pool) {
  RankedTensorType type = qnn::getTensorType(layer.getWeights());
  qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
  int64_t filters = type.getDimSize(0), channels = type.getShape().back();
  int64_t perFilter = type.getNumElements() / filters;
  int64_t perGroup = filters / layer.getNumGroups();
  qnn::QuantParams params =
      quantizeWeights(layer, std::vector<float>(filters), /*inputScale=*/1)
          .params;
  std::vector<float> scales(params.scales.begin(), params.scales.end());
  scales.resize(filters, float{scales[0]});
  qnn::Recipe recipe = qnn::Recipe::of(layer.getResult());
  auto largest = static_cast<int>(qnn::getLargest(recipe.weightBits));
  Pairs pairs = findLimitedPairs(layer, recipe);
  int numScales = countScalesToTry(recipe, perFilter);

  std::vector<int8_t> stored(type.getNumElements());
  auto roundBlock = [&](const MomentBlock &block) {
    ErrorFeedback feedback(block);
    // Pairs across taps straddle the blocks, if there are several. The
    // quantizer rounds a filter anew if one of them is too large.
    Pairs own =
        block.numChannels == channels ? pairs : std::min(pairs, Pairs::InTaps);
    std::vector<float> steps(block.size());
    std::vector<int64_t> offsets;
    for (int64_t i : llvm::seq<int64_t>(block.size()))
      offsets.push_back(i / block.numChannels * channels + block.firstChannel +
                        i % block.numChannels);
    for (int64_t filter = block.group * perGroup;
         filter < (block.group + 1) * perGroup; ++filter) {
      double least = 0;
      float finest = scales[filter];
      for (int tried = 0; tried < numScales; ++tried) {
        // Each moves the largest weight by half a step.
        float ratio = 1 + static_cast<float>(tried) / (2 * kMaxWeight);
        float scale = finest * ratio;
        for (size_t i = 0; i < steps.size(); ++i)
          steps[i] = weights[filter * perFilter + offsets[i]] / scale;
        double noise = feedback.round(steps, largest, own) * ratio * ratio;
        if (tried > 0 && !(noise < least))
          continue;
        least = noise;
        // The blocks of a long filter run at once, and leave its scale alone.
        if (tried > 0)
          scales[filter] = scale;
        for (size_t i = 0; i < steps.size(); ++i)
          stored[filter * perFilter + offsets[i]] =
              static_cast<int8_t>(steps[i]);
      }
    }
  };
  for (const MomentBlock &block : moments.blocks)
    pool.async([&roundBlock, &block] { roundBlock(block); });
  pool.wait();

  Builder b(layer.getContext());
  layer->setDiscardableAttr(
      qnn::kRoundedAttr,
      b.getArrayAttr({qnn::makeElements(type.clone(b.getI8Type()), stored),
                      b.getDenseF32ArrayAttr(scales)}));
}

LogicalResult roundWeights(Evaluator &evaluator, const SampleStore &samples) {
  constexpr size_t kBatches = 128, kShapes = 8, kRows = 16384;
  func::FuncOp entry = getEntry(evaluator.getModel());
  QuantizationPlan plan(entry.front());
  std::vector<qnn::ContractionOpInterface> layers;
  std::vector<Value> inputs;
  std::vector<Moments> moments;
  for (auto layer : entry.getOps<qnn::ContractionOpInterface>()) {
    if (!asksForFeedback(layer, plan))
      continue;
    layers.push_back(layer);
    inputs.push_back(findSlidInput(layer));
    moments.emplace_back(describeSliding(layer));
  }
  if (layers.empty())
    return success();

  Selection selection = samples.select(kBatches, kShapes);
  auto rows = static_cast<int64_t>(kRows / countBatches(selection));
  auto gather = [&](const Evaluator::Visit &visit) {
    FailureOr<StagedModel::Trace> trace = visit.models[0].run(visit.inputs);
    if (failed(trace))
      return failure();
    for (auto [own, input] :
         llvm::zip(moments, ArrayRef(trace->outputs).take_back(inputs.size())))
      if (input->getNumElements() > 0)
        own.add(getFloats(*input).data(), input->shape, rows);
    return success();
  };
  if (failed(evaluator.forEachBatch("rounding weights", returning(inputs),
                                    samples, selection, gather)))
    return failure();
  llvm::DefaultThreadPool pool(
      llvm::hardware_concurrency(runtime::getNumThreads()));
  for (auto [layer, own] : llvm::zip(layers, moments))
    roundLayer(layer, own, pool);
  return success();
}

} // namespace qopt
