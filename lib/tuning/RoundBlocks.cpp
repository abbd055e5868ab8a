// Three things lower the error of 4-bit weights. The columns that meet large
// inputs are scaled up, so that they are rounded more finely (AWQ; Lin et al.,
// 2024). Each block's scale is searched with its errors weighed by their
// inputs. And later weights make up for the errors of earlier ones (GPTQ).

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/runtime/Threads.h"
#include "lib/tuning/Blocks.h"
#include "lib/tuning/ErrorFeedback.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;

namespace qopt {
namespace {
/// The layers that read one tensor.
struct InputGroup {
  std::vector<const BlockLayer *> layers;
  std::optional<Moments> moments;
};

/// The mean square of each input, over that of all. Inputs that the samples
/// hardly excite get a floor. Empty if they tell nothing.
std::vector<float> findImportance(const Moments &moments) {
  constexpr float kFloor = 0.01F;
  std::vector<float> powers;
  for (const MomentBlock &block : moments.blocks)
    for (size_t i = 0; i < block.size(); ++i)
      powers.push_back(block.products[i * block.size() + i]);
  if (!llvm::all_of(powers, [](float x) { return std::isfinite(x); }))
    return {};
  std::vector<float> sorted = powers;
  llvm::sort(sorted);
  float median = sorted[sorted.size() / 2];
  if (median <= 0)
    return {};
  for (float &power : powers)
    power = power / median + kFloor;
  return powers;
}

/// As the scaled weights see it.
std::vector<float> divideImportance(std::vector<float> importance,
                                    ArrayRef<float> factors) {
  for (auto [power, factor] : llvm::zip(importance, factors))
    power /= factor * factor;
  return importance;
}

/// Of some of the rows, at 4 bits and with plain rounding.
double sampleBlockError(const BlockLayer &layer, ArrayRef<float> importance,
                        ArrayRef<float> factors) {
  constexpr int64_t kRows = 32;
  BlockRule rule = layer.rule;
  rule.bits = 4;
  std::vector<float> seen = divideImportance(importance, factors);
  double error = 0;
  int64_t step = llvm::divideCeilSigned(layer.getRows(), kRows);
  for (int64_t row = 0; row < layer.getRows(); row += step) {
    std::vector<float> weights = layer.readRow(row, factors);
    std::vector<BlockGrid> grids = rule.fitRow(weights, seen);
    for (auto [i, weight] : llvm::enumerate(weights)) {
      const BlockGrid &grid = grids[i / rule.size];
      error += seen[i] * std::pow(grid.round(weight) * grid.scale - weight, 2);
    }
  }
  return error * static_cast<double>(step);
}

/// Powers of the inputs' sizes, or none. They do not depend on the layers'
/// bits, so raising one layer leaves the others as they are.
std::vector<float> chooseFactors(const InputGroup &group,
                                 ArrayRef<float> importance) {
  // They cost a multiplication at run time.
  constexpr double kLeastGain = 1.02;
  constexpr float kLargestFactor = 16;
  auto sumErrors = [&](ArrayRef<float> factors) {
    double sum = 0;
    for (const BlockLayer *layer : group.layers)
      sum += sampleBlockError(*layer, importance, factors);
    return sum;
  };
  std::vector<float> best;
  double least = sumErrors({}) / kLeastGain;
  for (float exponent : {0.1F, 0.2F, 0.3F}) {
    std::vector<float> factors;
    for (float power : importance)
      factors.push_back(std::min(std::pow(power, exponent), kLargestFactor));
    if (double error = sumErrors(factors); error < least)
      std::tie(best, least) = std::pair(factors, error);
  }
  return best;
}

qnn::Recipe getRecipe(const BlockLayer &layer) {
  return qnn::Recipe::of(layer.readers.front()->getResult(0));
}

void roundGroup(const InputGroup &group) {
  const Moments &moments = *group.moments;
  std::vector<float> importance = findImportance(moments);
  if (importance.empty())
    return;
  std::vector<float> shared = chooseFactors(group, importance);
  std::vector<ErrorFeedback> feedbacks;
  for (const BlockLayer *layer : group.layers) {
    const BlockRule &rule = layer->rule;
    qnn::Recipe recipe = getRecipe(*layer);
    ArrayRef<float> factors = recipe.awq ? ArrayRef(shared) : ArrayRef<float>();
    // With 8 bits the factors count for the inputs, whose outliers they tame.
    if (rule.bits > 4) {
      layer->setRounded(nullptr, factors);
      continue;
    }
    if (feedbacks.empty())
      for (const MomentBlock &block : moments.blocks)
        feedbacks.emplace_back(block);
    std::vector<float> seen = divideImportance(importance, factors);
    qnn::BlockMatrix matrix(
        rule.getFormat(layer->getRows(), layer->getColumns()));
    for (int64_t row : llvm::seq(layer->getRows())) {
      std::vector<float> scaled = layer->readRow(row, factors),
                         weights = layer->readRow(row);
      std::vector<BlockGrid> grids = rule.fitRow(scaled, seen);
      for (auto [block, feedback] : llvm::zip(moments.blocks, feedbacks)) {
        size_t first = block.firstChannel;
        auto nearest = [&](size_t own, float wanted) {
          size_t i = first + own;
          const BlockGrid &grid = grids[i / rule.size];
          float factor = factors.empty() ? 1 : factors[i];
          scaled[i] = grid.round(wanted * factor) * grid.scale;
          return scaled[i] / factor;
        };
        if (recipe.gptq.value_or(true))
          feedback.round(MutableArrayRef(weights).slice(first, block.size()),
                         nearest);
      }
      rule.setRow(matrix, row, scaled, grids);
    }
    layer->setRounded(&matrix, factors);
  }
}

LogicalResult gatherMoments(ModuleOp model,
                            llvm::MapVector<Value, InputGroup> &groups,
                            const SampleStore &samples,
                            const std::function<llvm::Error()> &poll) {
  constexpr size_t kBatches = 128;
  constexpr int64_t kRows = 16384;
  MLIRContext *context = model.getContext();
  IRMapping mapping;
  OwningOpRef<ModuleOp> watched = cast<ModuleOp>(model->clone(mapping));
  OpBuilder b(context);
  for (auto [index, entry] : llvm::enumerate(groups)) {
    Value input = mapping.lookup(entry.first);
    b.setInsertionPointAfterValue(input);
    qnn::ObserveOp::create(b, input.getLoc(), input, index);
    entry.second.moments.emplace(
        Sliding{{}, 1, entry.second.layers.front()->getColumns()});
  }
  Selection selection = samples.select(kBatches);
  auto batches = static_cast<int64_t>(countBatches(selection));
  auto observe = [&](int64_t index, const float *data, int64_t count) {
    Moments &moments = *(groups.begin() + index)->second.moments;
    int64_t columns = moments.sliding.channelsPerGroup;
    moments.add(data, {count / columns, columns}, kRows / batches);
  };
  Runner runner(*watched, {Target::OneDnn, "", Purpose::Trial}, observe);
  ProgressBar progress("watching layers");
  int64_t done = 0;
  for (const std::vector<size_t> &alike : selection) {
    for (size_t position : alike) {
      progress.update(done++, batches);
      Batch batch;
      if ((poll && failed(check(context, poll()))) ||
          failed(check(context, samples.get(position).moveInto(batch))) ||
          failed(runner.run(batch.inputs)))
        return failure();
    }
  }
  return success();
}
} // namespace

LogicalResult roundBlocks(ModuleOp model, const SampleStore &samples,
                          const std::function<llvm::Error()> &poll) {
  std::vector<BlockLayer> layers = findBlockLayers(getEntry(model).front());
  llvm::MapVector<Value, InputGroup> groups;
  for (const BlockLayer &layer : layers)
    if (auto *dense = llvm::find_if(layer.readers, llvm::IsaPred<qnn::DenseOp>);
        dense != layer.readers.end())
      groups[(*dense)->getOperand(0)].layers.push_back(&layer);
  if (groups.empty())
    return success();
  ScopedDiagnosticHandler quiet(model.getContext(), dropWarning);
  if (failed(gatherMoments(model, groups, samples, poll)))
    return failure();
  qnn::releaseUnusedBlobs(model);
  llvm::DefaultThreadPool pool(
      llvm::hardware_concurrency(runtime::getNumThreads()));
  for (InputGroup &group : llvm::reverse(llvm::make_second_range(groups)))
    pool.async([&group] {
      roundGroup(group);
      group.moments.reset();
    });
  pool.wait();
  return success();
}

} // namespace qopt
