#include "lib/tuning/Calibrate.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "lib/calibration/ChannelMeter.h"
#include "lib/calibration/Headroom.h"
#include "lib/calibration/MinMax.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Runner.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "lib/tuning/StrayBatches.h"

using namespace mlir;

namespace qopt {

static constexpr int64_t kReferenceSamples = 32;
/// Where a dimension cannot stay open, each shape costs a compilation.
static constexpr int64_t kReferenceShapes = 4;
static constexpr size_t kReferenceBytes = size_t{64} << 20;

namespace {
struct Observation {
  void update(const float *values, int64_t count, int64_t batchIndex) {
    MinMax batch;
    batch.update(values, count);
    extremes.merge(batch);
    if (strays)
      strays->add(batchIndex, batch.getRange().getMagnitude());
    if (distribution && extremes.getRange().isFinite())
      distribution->update(values, count, batch.getRange());
    if (headroom && extremes.getRange().isFinite())
      headroom->update(batch.getRange(), count);
    if (channels)
      channels->update(values, count);
    if (custom)
      custom->update(values, count);
  }

  std::string key;
  /// Otherwise only its channels are of interest.
  bool isNamed = false;
  MinMax extremes;
  std::optional<ChannelMeter> channels;
  std::optional<Distribution> distribution;
  std::optional<HeadroomMeter> headroom;
  std::optional<StrayMeter> strays;
  int bits = 0;
  std::unique_ptr<Observer> custom;
  StringRef customName;
};
} // namespace

/// Whether the last axis may be the channels of a layer. That of an image with
/// its channels first, or of attention scores, is not worth a meter.
static bool hasChannelsLast(Value value, DenseSet<Value> &known) {
  RankedTensorType type = qnn::getTensorType(value);
  if (type.getRank() == 0 || type.getShape().back() <= 0)
    return false;
  Operation *op = value.getDefiningOp();
  bool holds =
      isa_and_present<qnn::BiasOpInterface>(op) ||
      (op && !isa<qnn::MatMulOp, qnn::TransposeOp>(op) &&
       llvm::any_of(op->getOperands(),
                    [&](Value operand) { return known.contains(operand); })) ||
      llvm::any_of(value.getUses(), [&](OpOperand &use) {
        return use.getOperandNumber() == 0 &&
               isa<qnn::BiasOpInterface, qnn::PadOp>(use.getOwner());
      });
  if (holds)
    known.insert(value);
  return holds;
}

/// Observes every named float tensor, under its index in the result.
static std::vector<Observation> insertObservers(func::FuncOp entry,
                                                Detail detail, bool headroom) {
  std::vector<Observation> observations;
  DenseSet<Value> channelsLast;
  OpBuilder b(entry.getContext());
  qnn::forEachValue(entry, [&](Value value) {
    RankedTensorType type = qnn::getTensorType(value);
    StringAttr name = qnn::getTensorName(value);
    std::optional<std::string> key = getChannelsKey(value);
    bool hasChannels =
        detail != Detail::Distributions && hasChannelsLast(value, channelsLast);
    if (!key || !type.getElementType().isF32() || (!name && !hasChannels))
      return;
    b.setInsertionPointAfterValue(value);
    qnn::ObserveOp::create(b, value.getLoc(), value, observations.size());
    Observation &observation = observations.emplace_back();
    observation.key = *key;
    observation.isNamed = name != nullptr;
    if (hasChannels)
      observation.channels.emplace(type.getShape().back());
    if (!name)
      return;
    if (llvm::any_of(value.getUsers(),
                     llvm::IsaPred<qnn::BiasOpInterface, qnn::PadOp>))
      observation.strays.emplace();
    qnn::Recipe recipe = qnn::Recipe::of(value);
    if (detail != Detail::Distributions)
      observation.customName = recipe.observer;
    if (detail != Detail::Needed || recipe.needsDistribution())
      observation.distribution.emplace();
    if (detail != Detail::Distributions && recipe.headroom.value_or(headroom) &&
        !recipe.method && recipe.observer.empty())
      observation.headroom.emplace();
    observation.bits = recipe.activationBits;
  });
  return observations;
}

static llvm::Error record(const Observation &seen, CalibrationTable &table) {
  const std::string &key = seen.key;
  if (seen.isNamed)
    table.ranges[key] = seen.extremes.getRange();
  if (!seen.extremes.getRange().isFinite())
    return llvm::Error::success();
  if (seen.headroom)
    table.ranges[key] = seen.headroom->widen(table.ranges[key], seen.bits);
  if (seen.distribution)
    table.distributions[key] = *seen.distribution;
  if (auto levels = seen.channels ? seen.channels->getLevels() : std::nullopt)
    table.channels[key] = std::move(*levels);
  if (!seen.custom)
    return llvm::Error::success();
  auto [min, max] = seen.custom->getRange();
  if (!qnn::RealRange{min, max}.isFinite() || min > max)
    return llvm::createStringError("observer '" + seen.customName +
                                   "' chose no finite range for tensor '" +
                                   key + "'");
  table.observed[key] = {seen.customName.str(), {min, max}};
  return llvm::Error::success();
}

std::optional<int64_t> findNaN(const Tensor &tensor) {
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

std::string describeSample(const Batch &batch, int64_t row, StringRef set) {
  std::string text =
      set.str() + " sample " + std::to_string(batch.firstSample + row);
  return batch.name == std::to_string(batch.index)
             ? text
             : text + " ('" + batch.name + "')";
}

LogicalResult checkInputs(MLIRContext *context, const Batch &batch,
                          ArrayRef<TensorSpec> specs, StringRef set) {
  for (auto [input, spec] : llvm::zip(batch.inputs, specs))
    if (std::optional<int64_t> row = findNaN(input))
      return fail(context) << "input '" << spec.name << "' holds NaN in "
                           << describeSample(batch, *row, set);
  return success();
}

static size_t countBytes(ArrayRef<Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += tensor.bytes.size();
  return bytes;
}

FailureOr<Calibration> calibrate(ModuleOp model, BatchSource &samples,
                                 Detail detail, const Observers &observers,
                                 bool headroom) {
  MLIRContext *context = model.getContext();
  OwningOpRef<ModuleOp> observed = model.clone();
  std::vector<Observation> observations =
      insertObservers(getEntry(*observed), detail, headroom);
  for (Observation &seen : observations)
    if (!seen.customName.empty() &&
        failed(check(
            context,
            observers.create(seen.customName, seen.key).moveInto(seen.custom))))
      return failure();
  int64_t batchIndex = 0;
  Runner runner(*observed, {Target::OneDnn},
                [&](int64_t index, const float *data, int64_t count) {
                  observations[index].update(data, count, batchIndex);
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
    batchIndex = batch.index;
    if (failed(checkInputs(context, batch, runner.getInputSpecs())) ||
        failed(runner.run(batch.inputs)))
      return failure();
    done += batch.numSamples;
    calibration.silence.add(batch, runner.getOutputs());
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
        runner.getNumShapes() <= kReferenceShapes) {
      calibration.numReferenceSamples = done;
      referenceBytes +=
          countBytes(batch.inputs) + countBytes(runner.getOutputs());
      calibration.references.push_back({std::move(batch), runner.getOutputs()});
    }
  }

  bool maySkipTensors = needsStages(model);
  for (Observation &seen : observations) {
    // Nothing is known of a tensor that never had a value.
    seen.extremes.hasNaN |=
        maySkipTensors && seen.extremes.min > seen.extremes.max;
    if (failed(check(context, record(seen, calibration.table))))
      return failure();
    if (seen.strays)
      calibration.strayBatches.insert_range(seen.strays->findStrays());
  }
  return calibration;
}

} // namespace qopt
