#include "lib/driver/Calibrate.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "lib/calibration/ChannelMeter.h"
#include "lib/calibration/MinMax.h"
#include "lib/driver/Command.h"
#include "lib/driver/Progress.h"
#include "lib/driver/Runner.h"
#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

static constexpr int64_t kReferenceSamples = 32;
/// Each shape costs a compilation.
static constexpr int64_t kReferenceShapes = 4;
static constexpr size_t kReferenceBytes = size_t{64} << 20;

namespace {
struct Observation {
  void update(const float *values, int64_t count) {
    MinMax batch;
    batch.update(values, count);
    extremes.merge(batch);
    if (distribution && extremes.getRange().isFinite())
      distribution->update(values, count, batch.getRange());
    if (channels)
      channels->update(values, count);
  }

  std::string key;
  /// Otherwise only its channels are of interest.
  bool isNamed = false;
  MinMax extremes;
  std::optional<ChannelMeter> channels;
  std::optional<Distribution> distribution;
};
} // namespace

static bool needsChannelLevels(Value value, Detail detail) {
  return llvm::any_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto pad = dyn_cast<qnn::PadOp>(user))
      return needsChannelLevels(pad, detail);
    if (use.getOperandNumber() != 0 || !isa<qnn::BiasOpInterface>(user))
      return false;
    return isa<qnn::DenseOp>(user) || detail == Detail::All ||
           qnn::Recipe::of(user->getResult(0)).needsChannelLevels();
  });
}

/// Observes every named float tensor, under its index in the result.
static std::vector<Observation> insertObservers(func::FuncOp entry,
                                                Detail detail) {
  std::vector<Observation> observations;
  OpBuilder b(entry.getContext());
  qnn::forEachValue(entry, [&](Value value) {
    RankedTensorType type = qnn::getTensorType(value);
    StringAttr name = qnn::getTensorName(value);
    std::optional<std::string> key = getChannelsKey(value);
    if (!key || !type.getElementType().isF32())
      return;
    bool hasChannels =
        needsChannelLevels(value, detail) && type.getShape().back() > 0;
    if (!name && !hasChannels)
      return;
    b.setInsertionPointAfterValue(value);
    qnn::ObserveOp::create(b, value.getLoc(), value, observations.size());
    Observation &observation = observations.emplace_back();
    observation.key = *key;
    observation.isNamed = name != nullptr;
    if (hasChannels)
      observation.channels.emplace(type.getShape().back());
    if (name && (detail == Detail::All || qnn::Recipe::of(value).method !=
                                              qnn::CalibrationMethod::MinMax))
      observation.distribution.emplace();
  });
  return observations;
}

/// The row of axis 0 that holds the first NaN, if any.
static std::optional<int64_t> findNaN(const Tensor &tensor) {
  if (!isFloat(tensor.type))
    return std::nullopt;
  std::vector<double> values = tensor.toDoubles();
  auto nan =
      llvm::find_if(values, [](double value) { return std::isnan(value); });
  if (nan == values.end())
    return std::nullopt;
  int64_t rows = tensor.shape.empty() ? 1 : tensor.shape[0];
  return (nan - values.begin()) * rows / static_cast<int64_t>(values.size());
}

static std::string describeSample(const Batch &batch, int64_t row) {
  std::string text =
      "calibration sample " + std::to_string(batch.firstSample + row);
  return batch.name == std::to_string(batch.index)
             ? text
             : text + " ('" + batch.name + "')";
}

static LogicalResult checkInputs(MLIRContext *context, const Batch &batch,
                                 ArrayRef<TensorSpec> specs) {
  for (auto [input, spec] : llvm::zip(batch.inputs, specs))
    if (std::optional<int64_t> row = findNaN(input))
      return fail(context) << "input '" << spec.name << "' holds NaN in "
                           << describeSample(batch, *row);
  return success();
}

static size_t countBytes(ArrayRef<Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += tensor.bytes.size();
  return bytes;
}

FailureOr<Calibration> calibrate(ModuleOp model, BatchSource &samples,
                                 Detail detail) {
  MLIRContext *context = model.getContext();
  OwningOpRef<ModuleOp> observed = model.clone();
  std::vector<Observation> observations =
      insertObservers(getEntry(*observed), detail);
  Runner runner(*observed, {Target::OneDnn},
                [&](int64_t index, const float *data, int64_t count) {
                  observations[index].update(data, count);
                });

  Calibration calibration;
  size_t referenceBytes = 0;
  ProgressBar progress("calibrating");
  int64_t &done = calibration.table.numSamples;
  while (true) {
    progress.update(done, samples.getNumSamplesIfKnown());
    std::optional<Batch> next;
    if (failed(check(context, samples.nextIfAny().moveInto(next))))
      return failure();
    if (!next)
      break;
    Batch &batch = *next;
    if (failed(checkInputs(context, batch, runner.getInputSpecs())) ||
        failed(runner.run(batch.inputs)))
      return failure();
    done += batch.numSamples;
    // Within the graph NaN can be harmless: masked attention makes and drops
    // it.
    auto first = llvm::find_if(observations, [](const Observation &seen) {
      return seen.extremes.hasNaN;
    });
    if (first != observations.end() &&
        llvm::any_of(runner.getOutputs(), [](const Tensor &output) {
          return findNaN(output).has_value();
        }))
      return fail(context) << "the float model gives NaN in tensor '"
                           << first->key << "' on " << describeSample(batch, 0);
    if (calibration.numReferenceSamples < kReferenceSamples &&
        referenceBytes < kReferenceBytes &&
        runner.getNumCompilations() <= kReferenceShapes) {
      calibration.numReferenceSamples = done;
      referenceBytes +=
          countBytes(batch.inputs) + countBytes(runner.getOutputs());
      calibration.references.push_back(
          {std::move(batch.inputs), runner.getOutputs()});
    }
  }

  calibration.table.graphHash = hashGraph(getEntry(model));

  for (const Observation &seen : observations) {
    const std::string &key = seen.key;
    if (seen.isNamed)
      calibration.table.ranges[key] = seen.extremes.getRange();
    if (!seen.extremes.getRange().isFinite())
      continue;
    if (seen.distribution)
      calibration.table.distributions[key] = *seen.distribution;
    if (!seen.channels)
      continue;
    if (std::optional<qnn::ChannelLevels> levels = seen.channels->getLevels())
      calibration.table.channels[key] = std::move(*levels);
  }
  return calibration;
}

} // namespace qopt
