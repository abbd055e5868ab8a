#include "lib/driver/QuantizeModel.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "lib/driver/Command.h"
#include "lib/driver/Finetune.h"
#include "lib/driver/MeetGoal.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/SampleSplit.h"
#include "lib/execution/Signature.h"
#include "lib/onnx/Export.h"
#include "lib/runtime/Threads.h"
#include "lib/tuning/Refine.h"
#include "passes/Pipelines.h"
#include "passes/prepare/Config.h"
#include "passes/quantize/Qdq.h"
#include "passes/quantize/Weights.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt {

static void warnOfLostOutputs(MLIRContext *context, const Report &report) {
  constexpr double kUselessDb = 10;
  for (const Report::Output &output : report.outputs)
    if (report.isIntegerOnly && output.sqnrDb < kUselessDb)
      emitWarning(UnknownLoc::get(context))
          << "output '" << output.name
          << "' is far from the float model's; if the default arithmetic does "
             "better, raise table_bits or restore ops in a --config";
}

/// Counting multiply-adds takes static shapes, which `inputs` supply if given.
static LogicalResult describe(ModuleOp model, ArrayRef<Tensor> inputs,
                              Report &report) {
  OwningOpRef<ModuleOp> specialized;
  if (!inputs.empty() && !(specialized = specializeFor(model, inputs)))
    return failure();
  report.describe(specialized ? *specialized : model);
  report.int8Bytes = countConstantBytes(model);
  return success();
}

/// Nothing if there are no `paths`.
static llvm::Expected<std::optional<CalibrationTable>>
readTables(ArrayRef<std::string> paths) {
  std::optional<CalibrationTable> merged;
  for (const std::string &path : paths) {
    llvm::Expected<CalibrationTable> table = CalibrationTable::read(path);
    if (!table)
      return table.takeError();
    if (!merged)
      merged = std::move(*table);
    else if (llvm::Error error = merged->merge(*table))
      return error;
  }
  return merged;
}

static bool isQuantizedLayer(qnn::ContractionOpInterface layer) {
  return qnn::isQuantized(layer.getResult().getType());
}

/// For a model that is already quantized.
static LogicalResult checkScalesStay(ModuleOp model, const Settings &settings,
                                     bool readsTable) {
  const ConfigurePassOptions &config = settings.config;
  qnn::Recipe recipe = qnn::Recipe::ofModel(getEntry(model)), plain;
  // Integer-only arithmetic does need the other keys, for the float ops.
  bool configuresScales =
      recipe.integerOnly
          ? recipe.weightBits != plain.weightBits ||
                recipe.activationBits != plain.activationBits ||
                recipe.granularity != plain.granularity || recipe.sliceStep ||
                recipe.symmetric || recipe.signedness
          : !config.config.empty() || !config.method.empty() ||
                config.weightBits || config.activationBits ||
                !config.observer.empty() || !config.mode.empty() ||
                !config.exclude.empty() || !config.excludeOps.empty();
  if (readsTable || settings.sliceStep || settings.fullRangeWeights ||
      settings.scheme != Scheme::Affine || configuresScales ||
      settings.hasGoal() || settings.finetune || recipe.effort != plain.effort)
    return fail(model.getContext())
           << "the model is already quantized, so its scales cannot be chosen; "
              "start from its float version";
  if (!settings.table.empty())
    return fail(model.getContext()) << "the model is already quantized, so "
                                       "there is no --table to write";
  return success();
}

static LogicalResult keepQuantization(ModuleOp model, BatchSource *samples,
                                      Report &report, bool forOnnx) {
  MLIRContext *context = model.getContext();
  for (auto layer : getEntry(model).getOps<qnn::ContractionOpInterface>())
    if (!isQuantizedLayer(layer) && !layer->hasAttr(qnn::kFloatReasonAttr))
      layer->setAttr(
          qnn::kFloatReasonAttr,
          StringAttr::get(context, "the model's own quantizer left it so"));
  std::optional<Batch> batch;
  if ((samples &&
       failed(check(context, samples->nextIfAny().moveInto(batch)))) ||
      failed(transform(model,
                       forOnnx ? buildQdqPipeline : buildSavingPreparation)))
    return failure();
  return describe(model, batch.value_or(Batch()).inputs, report);
}

static LogicalResult checkRequest(MLIRContext *context,
                                  const QuantizationData &data,
                                  const Settings &settings) {
  auto refuse = [&](StringRef cause) -> LogicalResult {
    return fail(context) << cause;
  };
  const Scorer &scorer = data.scorer;
  if (data.calibration && !settings.shards.empty())
    return refuse("--merge-tables takes the place of --calibration");
  if (scorer.labels && scorer.metric)
    return refuse("give labels or a metric, not both");
  if (settings.maxDrop && !scorer)
    return refuse("--max-drop needs --labels, or a metric in Python");
  if (scorer.metric && !data.validation)
    return refuse("a metric needs validation samples");
  if (!settings.hasGoal() && (settings.maxTime || !settings.journal.empty() ||
                              settings.maxTrials != Settings().maxTrials))
    return refuse("a budget or a journal needs --min-sqnr or --max-drop");
  if (settings.powerOfTwo && settings.finetune != Finetuning::Tqt)
    return refuse("--power-of-two needs --finetune tqt");
  if (!settings.finetune &&
      (settings.freezeActivations || !settings.checkpoint.empty() ||
       settings.seed || settings.finetuneSteps != Settings().finetuneSteps))
    return refuse("--finetune-steps, --seed, --freeze-activations and "
                  "--checkpoint need --finetune");
  return success();
}

namespace {
/// One model's way from prepared to quantized.
class Job {
public:
  Job(ModuleOp model, const QuantizationData &data, const Settings &settings,
      bool forOnnx, Quantization &result)
      : model(model), context(model.getContext()), data(data),
        settings(settings), recipe(qnn::Recipe::ofModel(getEntry(model))),
        options{/*table=*/"", settings.fullRangeWeights, settings.scheme},
        round([this, forOnnx](OpPassManager &pm) {
          buildRounding(pm, options);
          if (forOnnx)
            buildQdqPipeline(pm);
        }),
        forOnnx(forOnnx), judge(data.scorer), result(result),
        report(result.report) {
    constexpr int kUsualHoldOut = 4;
    if (recipe.holdOut == 0 && (settings.hasGoal() || settings.finetune) &&
        !data.validation)
      recipe.holdOut = kUsualHoldOut;
    report.isThorough = recipe.effort == qnn::Effort::Thorough;
    report.limitsPairs =
        limitsPairs(recipe, settings.fullRangeWeights, settings.scheme);
    report.hasOwnMetric = data.scorer.metric != nullptr;
    report.threads = runtime::getNumThreads();
  }

  /// Without samples, `table` is the user's.
  LogicalResult run(std::optional<CalibrationTable> &table) {
    report.hasWideEnds = settings.finetune && widenOuterActivations(model);
    if (data.calibration ? failed(readSamples(table))
                         : failed(checkTableSuffices(table.has_value())))
      return failure();
    report.numCalibrationSamples = table ? table->numSamples : 0;
    FailureOr<double> floatMs = 0.0;
    if (failed(prepareJudge()) ||
        (isInspected() &&
         failed(floatMs = measureLatency(model, getInputs()))) ||
        failed(check(context, table->applyTo(model))) ||
        failed(transform(
            model,
            [&](OpPassManager &pm) { buildBalancing(pm, settings.scheme); })) ||
        (!kept.empty() && failed(tune(table->graphHash))) ||
        failed(settings.finetune ? train(table->graphHash)
                                 : transform(model, round)) ||
        failed(measure()) || failed(describe(model, getInputs(), report)))
      return failure();
    if (isInspected()) {
      FailureOr<double> int8Ms = measureLatency(model, getInputs());
      if (failed(int8Ms))
        return failure();
      report.latencyMs = {*floatMs, *int8Ms};
    }
    return settings.savedConfig.empty() ? success()
                                        : writeConfig(result.config);
  }

private:
  bool isInspected() const { return settings.wantsPage() && data.calibration; }
  ArrayRef<Tensor> getInputs() const {
    return references.empty() ? ArrayRef<Tensor>()
                              : ArrayRef(references.front().batch.inputs);
  }

  bool asksForGptq() const {
    return llvm::any_of(
        getEntry(model).getOps<qnn::ContractionOpInterface>(),
        [](qnn::ContractionOpInterface layer) {
          return qnn::Recipe::of(layer.getResult()).gptq.value_or(false);
        });
  }
  bool rerunsSamples() const {
    return report.isThorough || settings.hasGoal() || settings.finetune ||
           asksForGptq();
  }

  LogicalResult checkTableSuffices(bool hasTable) const {
    if (rerunsSamples())
      return fail(context)
             << "--effort thorough, gptq, --finetune and an accuracy goal "
                "need samples; give them with --calibration";
    if (!hasTable)
      return fail(context) << "give samples with --calibration, or a --table";
    return success();
  }

  LogicalResult readSamples(std::optional<CalibrationTable> &table) {
    Observers observers;
    for (const std::string &plugin : settings.plugins)
      if (failed(check(context, observers.loadPlugin(plugin))))
        return failure();
    SampleSplit split(*data.calibration, recipe.holdOut,
                      data.validation ? nullptr : &judge.samples,
                      rerunsSamples() || isInspected() ? &kept : nullptr);
    FailureOr<Calibration> calibration = calibrate(
        model, split, settings.table.empty() ? Detail::Needed : Detail::All,
        observers);
    if (failed(calibration))
      return failure();
    table = std::move(calibration->table);
    references = std::move(calibration->references);
    report.numSqnrSamples = calibration->numReferenceSamples;
    if (recipe.holdOut > 0 && !data.validation && judge.samples.empty())
      return fail(context) << "one batch in " << recipe.holdOut
                           << " is held out to judge on, but there are fewer; "
                              "give more samples, or --validation";
    return success();
  }

  LogicalResult prepareJudge() {
    if (data.validation &&
        failed(check(context, storeAll(*data.validation, judge.samples))))
      return failure();
    const auto &labels = data.scorer.labels;
    if (judge.samples.empty())
      return labels
                 ? fail(context) << "--labels needs --max-drop or --validation"
                 : success();
    report.isHeldOut = true;
    report.numSqnrSamples = judge.samples.countSamples();
    int64_t labelled = report.numSqnrSamples +
                       (data.validation ? 0 : report.numCalibrationSamples);
    if (labels && static_cast<int64_t>(labels->size()) != labelled)
      return fail(context) << "there are " << labels->size() << " labels, but "
                           << labelled
                           << (data.validation ? " validation" : " calibration")
                           << " samples";
    if (failed(judge.learnFrom(model)))
      return failure();
    constexpr double kSuspectAccuracy = 0.25;
    if (double score = judge.floatFigures.score.value_or(1);
        labels && score <= kSuspectAccuracy)
      emitWarning(UnknownLoc::get(context))
          << "the float model gets only " << report.formatScore(score)
          << " of the labels right; check that they fit the samples";
    return success();
  }

  /// The steps that run copies of the balanced model.
  LogicalResult tune(StringRef graphHash) {
    Evaluator evaluator(model, data.poll);
    if (report.isThorough) {
      // Balancing has changed the tensors that the first table describes.
      FailureOr<Calibration> again =
          calibrate(model, *kept.replay(), Detail::Distributions);
      if (failed(again) ||
          failed(chooseRanges(evaluator, kept, again->table, settings.scheme)))
        return failure();
    }
    if (failed(roundWeights(evaluator, kept, options)))
      return failure();
    if (settings.hasGoal()) {
      FailureOr<uint64_t> fingerprint = makeFingerprint(graphHash);
      if (failed(fingerprint))
        return failure();
      report.tuning =
          meetGoal(evaluator, {settings, round, kept, judge,
                               llvm::utohexstr(*fingerprint), start});
      if (!report.tuning)
        return failure();
    }
    if (!isInspected())
      return success();
    // A layer's results are compared with the float model's, in its layout.
    PipelineBuilder roundInLayout = [&](OpPassManager &pm) {
      buildRounding(pm, options);
      if (forOnnx)
        buildQdqRounding(pm);
    };
    auto layers = inspectLayers(evaluator, roundInLayout, kept);
    if (succeeded(layers))
      report.layers = std::move(*layers);
    return layers;
  }

  LogicalResult train(StringRef graphHash) {
    FailureOr<uint64_t> fingerprint = makeFingerprint(graphHash);
    if (failed(fingerprint))
      return failure();
    report.finetuned = finetune(
        model, {settings,
                round,
                forOnnx,
                judge,
                {kept, judge.samples, settings.finetuneSteps, settings.seed,
                 settings.checkpoint, *fingerprint, data.poll}});
    return success(report.finetuned.has_value());
  }

  /// The goal is left out, so that a search for another reuses the trials.
  FailureOr<uint64_t> makeFingerprint(StringRef graphHash) const {
    std::string text;
    if (failed(writeConfig(text)))
      return failure();
    llvm::raw_string_ostream os(text);
    os << llvm::formatv("{0} {1} {2} {3} {4} {5:E17}", QOPT_VERSION, graphHash,
                        forOnnx, kept.getHash(), judge.samples.getHash(),
                        judge.floatFigures.score.value_or(NAN));
    llvm::interleaveComma(data.scorer.labels.value_or(std::vector<int64_t>()),
                          os);
    return llvm::xxh3_64bits(text);
  }

  LogicalResult writeConfig(std::string &text) const {
    FailureOr<Config> config = Config::read(context, settings.config);
    if (failed(config))
      return failure();
    if (recipe.holdOut > 0)
      config->defaults.set("hold_out",
                           Builder(context).getI64IntegerAttr(recipe.holdOut));
    if (report.tuning)
      config->addRule(context, "fallback", &Config::Rule::tensors,
                      report.tuning->movedLayers);
    llvm::raw_string_ostream os(text);
    os << kSavedConfigMark;
    if (settings.scheme != Scheme::Affine)
      os << ", with --scheme "
         << (settings.scheme == Scheme::Mxnet ? "mxnet" : "symmetric");
    if (settings.fullRangeWeights)
      os << ", with --full-range-weights";
    if (settings.sliceStep)
      os << ", with --slice-step " << settings.sliceStep;
    if (settings.finetune)
      os << ", with " << formatFinetuningFlags(settings);
    os << ".\n";
    config->write(os);
    return success();
  }

  LogicalResult measure() {
    if (judge.samples.empty() && references.empty())
      return success();
    FailureOr<Figures> figures = judge.samples.empty()
                                     ? measureOn(references, model)
                                     : judge.measure(model);
    if (failed(figures))
      return failure();
    for (auto [spec, sqnrDb] :
         llvm::zip(getOutputSpecs(getEntry(model)), figures->sqnrDb))
      report.outputs.push_back({spec.name, sqnrDb});
    report.agreement = figures->agreement;
    if (figures->score && judge.floatFigures.score)
      report.score = {*judge.floatFigures.score, *figures->score};
    if (report.tuning)
      report.tuning->result.isMet = report.tuning->goal.isMetBy(*figures);
    return success();
  }

  /// Enough for any statistic, in a temporary file of bounded size.
  static constexpr size_t kKeptBatches = 512;

  std::chrono::steady_clock::time_point start =
      std::chrono::steady_clock::now();
  ModuleOp model;
  MLIRContext *context;
  const QuantizationData &data;
  const Settings &settings;
  qnn::Recipe recipe;
  QuantizePassOptions options;
  PipelineBuilder round;
  bool forOnnx;
  SampleStore kept{kKeptBatches};
  std::vector<Reference> references;
  Judge judge;
  Quantization &result;
  Report &report;
};
} // namespace

FailureOr<Quantization> quantizeModel(ModuleOp model,
                                      const QuantizationData &data,
                                      const Settings &settings, bool forOnnx) {
  MLIRContext *context = model.getContext();
  runtime::ThreadScope threads(settings.threads);
  std::optional<CalibrationTable> table;
  bool makesTable = data.calibration || !settings.shards.empty();
  ArrayRef<std::string> tablePaths = settings.shards;
  if (!makesTable && !settings.table.empty())
    tablePaths = settings.table;
  if (failed(checkRequest(context, data, settings)) ||
      (makesTable &&
       failed(checkOptionalPath(context, settings.table, ".json", {}))) ||
      failed(check(context, readTables(tablePaths).moveInto(table))))
    return failure();

  Quantization result;
  Report &report = result.report;
  report.floatBytes = countConstantBytes(model);
  bool hadScales = !getEntry(model).getOps<qnn::DequantizeOp>().empty();
  if (failed(transform(model, [&](OpPassManager &pm) {
        buildPreparePipeline(pm, settings.sliceStep, settings.config);
      })))
    return failure();
  report.isIntegerOnly = qnn::Recipe::ofModel(getEntry(model)).integerOnly;
  if (report.isIntegerOnly && forOnnx)
    return fail(context) << kNoIntegerOnlyOnnx;
  report.cameQuantized = cameWithScales(model);
  if (hadScales && !report.cameQuantized)
    emitWarning(UnknownLoc::get(context),
                "the model is only partly quantized, so it counts as a float "
                "one, and its layers get new scales");
  if (report.cameQuantized) {
    if (failed(checkScalesStay(model, settings, table.has_value())))
      return failure();
    if (!report.isIntegerOnly) {
      if (data.validation || data.scorer || !settings.savedConfig.empty())
        return fail(context) << "the model is already quantized, so there is "
                                "nothing to validate or to configure";
      if (failed(keepQuantization(model, data.calibration, report, forOnnx)))
        return failure();
      return result;
    }
    // Its float ops need ranges, and some have no names yet.
    if (failed(transform(model, [](OpPassManager &pm) {
          pm.addPass(createNameTensorsPass());
        })))
      return failure();
  }

  if (failed(Job(model, data, settings, forOnnx, result).run(table)))
    return failure();
  warnOfLostOutputs(context, report);
  if (makesTable)
    result.newTable = std::move(table);
  return result;
}

} // namespace qopt
