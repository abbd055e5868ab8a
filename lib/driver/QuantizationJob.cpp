#include "lib/driver/QuantizationJob.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "dialects/qnn/Source.h"
#include "lib/driver/Command.h"
#include "lib/driver/Finetune.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/SampleSets.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "lib/finetune/Checkpoint.h"
#include "lib/runtime/Threads.h"
#include "lib/tuning/Blocks.h"
#include "lib/tuning/ChannelTrust.h"
#include "lib/tuning/MeetGoal.h"
#include "lib/tuning/Refine.h"
#include "lib/tuning/Scores.h"
#include "passes/Pipelines.h"
#include "passes/prepare/Config.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt {

static std::vector<std::string> findConstantInputs(ModuleOp model) {
  std::vector<std::string> names;
  func::FuncOp entry = getEntry(model);
  for (auto [input, spec] :
       llvm::zip(entry.getArguments(), getInputSpecs(entry)))
    if (isConstantInput(input))
      names.push_back(spec.name);
  return names;
}

LogicalResult describeQuantized(ModuleOp model, ArrayRef<Tensor> inputs,
                                Report &report) {
  OwningOpRef<ModuleOp> specialized;
  if (!inputs.empty() && !(specialized = specializeFor(model, inputs)))
    return failure();
  report.describe(specialized ? *specialized : model);
  report.int8Bytes = countConstantBytes(model);
  return success();
}

namespace {
/// One model's way from prepared to quantized.
class Job {
public:
  Job(ModuleOp model, const QuantizationData &data, const Settings &settings,
      SavedForm form, ArrayRef<Version1Graph> version1Graphs,
      Quantization &result)
      : model(model), context(model.getContext()), data(data),
        settings(settings), recipe(qnn::Recipe::ofModel(getEntry(model))),
        round([this](OpPassManager &pm) {
          buildRounding(pm);
          if (isForOnnx())
            buildQdqPipeline(pm);
        }),
        form(form), version1Graphs(version1Graphs),
        preparedHash(qnn::hashFunction(getEntry(model))),
        numOutputs(getEntry(model).getNumResults()), result(result),
        report(result.report), samples(model, data, settings, report) {
    report.isThorough = recipe.effort == qnn::Effort::Thorough;
    report.limitsPairs = limitsPairs(recipe);
    report.hasOwnMetric = data.scorer.metric != nullptr;
    report.threads = runtime::getNumThreads();
  }

  /// Without samples, `table` is the user's.
  LogicalResult run(std::optional<CalibrationTable> &table) {
    if (settings.finetune && needsStages(model))
      return fail(context)
             << "--finetune needs a model without branches, loops "
                "or sizes that depend on values";
    if (failed(chooseBlocks()))
      return failure();
    report.hasWideEnds = settings.finetune && widenOuterActivations(model);
    if (data.calibration ? failed(readSamples(table))
                         : failed(checkTableSuffices(table.has_value())))
      return failure();
    report.numCalibrationSamples = table ? table->numSamples : 0;
    bool wasCoarse = isCoarse(model);
    FailureOr<double> floatMs = 0.0;
    if ((isInspected() &&
         failed(floatMs = measureLatency(model, getInputs()))) ||
        failed(check(context, table->applyTo(model))) ||
        failed(samples.prepareJudge()) || failed(chooseTrust(*table)) ||
        failed(balance()) || (!kept.empty() && failed(refine())) ||
        failed(raiseLayers(*table)) || (isInspected() && failed(inspect())) ||
        failed(finish(*table)))
      return failure();
    truncateOutputs(model, numOutputs);
    if (report.tuning && !wasCoarse && report.judgedDb >= kDefaultSqnrDb) {
      std::vector<std::string> names = report.getRaisedNames(Precision::Float);
      table->floatLayers.emplace(names.begin(), names.end());
      names = report.getInt8WeightNames();
      table->int8WeightLayers = {names.begin(), names.end()};
      table->inputForms = report.getInputForms();
      table->trustsChannels = report.trustsChannels.value_or(false);
    }
    if (failed(describeQuantized(model, getInputs(), report)))
      return failure();
    if (isInspected()) {
      FailureOr<double> int8Ms = measureLatency(model, getInputs());
      if (failed(int8Ms))
        return failure();
      report.latencyMs = {*floatMs, *int8Ms};
    }
    // The configuration holds the search's result.
    if (settings.savedConfig.empty())
      return success();
    result.config =
        (kSavedConfigMark + ", with --min-sqnr 0" + formatFlags() + ".\n")
            .str();
    return writeConfig(result.config);
  }

private:
  bool isForOnnx() const { return form == SavedForm::Onnx; }
  bool mayBeExported() const {
    return form == SavedForm::Either && !recipe.integerOnly;
  }
  bool isInspected() const { return settings.wantsPage() && data.calibration; }
  ArrayRef<Tensor> getInputs() const {
    return samples.references.empty()
               ? ArrayRef<Tensor>()
               : ArrayRef(samples.references.front().batch.inputs);
  }

  bool asksForGptq() const {
    return llvm::any_of(
        getEntry(model).getOps<qnn::ContractionOpInterface>(),
        [](qnn::ContractionOpInterface layer) {
          return qnn::Recipe::of(layer.getResult()).gptq.value_or(false);
        });
  }
  bool rerunsSamples() const {
    return report.isThorough || settings.finetune || asksForGptq();
  }

  LogicalResult chooseBlocks() {
    if (!settings.finetune)
      chooseBlockLayers(model, judge.vocabulary.has_value());
    hasBlocks = !findBlockLayers(getEntry(model).front()).empty();
    if ((hasBlocks && settings.finetune) ||
        (recipe.blockSize > 0 && recipe.integerOnly))
      return fail(context)
             << "--finetune and --integer-only take no weights in blocks";
    if (settings.maxKl && !isJudgedByTokens())
      return fail(context) << "--max-kl needs a model that gives logits over "
                              "its vocabulary, with its weights in blocks";
    return success();
  }
  bool isJudgedByTokens() const { return hasBlocks && judge.vocabulary; }
  bool hasInt8Layers() const {
    Block &body = getEntry(model).front();
    QuantizationPlan plan(body, /*withFallbacks=*/true);
    return llvm::any_of(
        body.getOps<qnn::ContractionOpInterface>(),
        [&](Operation *layer) { return plan.getFloatReason(layer).empty(); });
  }

  LogicalResult checkTableSuffices(bool hasTable) const {
    if (rerunsSamples() || (settings.hasGoal() && !data.validation))
      return fail(context)
             << "--effort thorough, gptq, --finetune and an accuracy goal "
                "need samples; give them with --calibration";
    if (!hasTable)
      return fail(context) << "give samples with --calibration, or a --table";
    return success();
  }

  LogicalResult readSamples(std::optional<CalibrationTable> &table) {
    FailureOr<CalibrationTable> made =
        samples.calibrate(rerunsSamples() || isInspected() || hasBlocks);
    if (failed(made))
      return failure();
    table.emplace(std::move(*made)).setSource(getEntry(model));
    return success();
  }

  void addBalancing(OpPassManager &pm) const {
    buildBalancing(pm);
    if (settings.hasAnyGoal())
      pm.addPass(createRaiseFragileLayersPass());
  }
  LogicalResult balance() {
    if (hasBlocks && !hasInt8Layers())
      return success();
    return transform(model, [&](OpPassManager &pm) { addBalancing(pm); });
  }

  /// The ladder's first step, which is free and so comes before the search.
  LogicalResult chooseTrust(const CalibrationTable &table) {
    // A checkpoint holds weights for one way of balancing.
    if (recipe.trustChannels || !recipe.equalize || settings.finetune ||
        isJudgedByTokens())
      return success();
    if (!data.calibration) {
      if (settings.hasAnyGoal() && table.trustsChannels)
        report.trustsChannels = true;
    } else if (report.isThorough ||
               (settings.hasAnyGoal() && hasGroupedLayer(model))) {
      auto quantize = [&](OpPassManager &pm) {
        addBalancing(pm);
        round(pm);
      };
      FailureOr<bool> gains = gainsFromTrust(
          model, quantize, [&](ModuleOp copy) { return measureTrial(copy); },
          report.isThorough ? std::nullopt : std::optional(getGoal()));
      if (failed(gains))
        return failure();
      report.trustsChannels = *gains;
    }
    return report.trustsChannels == true ? setChannelTrust(model, true)
                                         : success();
  }

  /// Chooses ranges and rounds weights by the samples, where that is asked for.
  LogicalResult refine() {
    if (failed(roundBlocks(model, kept, data.poll)))
      return failure();
    if (hasBlocks && !hasInt8Layers())
      return success();
    Evaluator evaluator(model, data.poll);
    if (report.isThorough) {
      // Balancing has changed the tensors that the first table describes.
      FailureOr<Calibration> again =
          calibrate(model, *kept.replay(), Detail::Distributions);
      if (failed(again) || failed(chooseRanges(evaluator, kept, again->table)))
        return failure();
    }
    return roundWeights(evaluator, kept);
  }

  Goal getGoal() const {
    Goal goal{settings.hasDefaultGoal() ? getDefaultSqnrDb(model)
              : settings.minSqnr > 0    ? settings.minSqnr
                                        : std::nullopt,
              std::nullopt};
    goal.maxDivergence = settings.maxKl;
    if (settings.hasDefaultGoal() && isJudgedByTokens())
      goal = {std::nullopt, std::nullopt, getDefaultDivergence(model)};
    if (settings.maxDrop)
      goal.minScore = Goal::findMinScore(judge.floatFigures.score.value_or(0),
                                         *settings.maxDrop);
    return goal;
  }

  LogicalResult raiseLayers(const CalibrationTable &table) {
    if (!settings.hasAnyGoal())
      return success();
    if (!hasBlocks || hasInt8Layers())
      report.constantInputs = findConstantInputs(model);
    if (judge.samples.empty()) {
      auto raised = raiseUnchecked(model, table, isForOnnx());
      if (succeeded(raised))
        report.raised = std::move(*raised);
      return raised;
    }
    SmallVector<const SampleStore *> stores = {&judge.samples};
    if (!kept.empty() && judge.isHeldOut)
      stores.insert(stores.begin(), &kept);
    auto measureCopy = [&](ModuleOp copy) { return measureTrial(copy); };
    FailureOr<std::string> fingerprint = makeJournalFingerprint();
    if (failed(fingerprint))
      return failure();
    std::optional<std::chrono::steady_clock::time_point> deadline;
    if (settings.maxTime)
      deadline = start + std::chrono::duration_cast<std::chrono::milliseconds>(
                             std::chrono::duration<double>(*settings.maxTime));
    GoalContext search{getGoal(),
                       round,
                       measureCopy,
                       {stores, judge.outputPowers, data.poll},
                       settings.journal,
                       *fingerprint,
                       settings.maxTrials,
                       deadline,
                       settings.finetune.has_value(),
                       isForOnnx()};
    if (hasBlocks) {
      auto blocks = raiseBlockLayers(model, search, judge.vocabulary);
      if (failed(blocks))
        return failure();
      report.tuning = std::move(blocks->summary);
      report.raised = std::move(blocks->raised);
      report.widenedLayers = std::move(blocks->widened);
      if (isJudgedByTokens() || !hasInt8Layers())
        return success();
    }
    auto outcome = meetGoal(model, search);
    if (failed(outcome))
      return failure();
    report.tuning = std::move(outcome->summary);
    report.raised = std::move(outcome->raised);
    trial = std::move(outcome->trial);
    return success();
  }

  LogicalResult inspect() {
    Evaluator evaluator(model, data.poll);
    // A layer's results are compared with the float model's, in its layout.
    PipelineBuilder roundInLayout = [&](OpPassManager &pm) {
      buildRounding(pm);
      if (isForOnnx())
        buildQdqRounding(pm);
    };
    auto layers = inspectLayers(evaluator, roundInLayout, kept);
    if (succeeded(layers))
      report.layers = std::move(*layers);
    return layers;
  }

  /// Rounds the model, and measures the result.
  LogicalResult finish(const CalibrationTable &table) {
    if (trial && !settings.finetune) {
      record(trial->figures);
      return trial->moveInto(model);
    }
    trial.reset();
    if (failed(settings.finetune ? train(table.hash) : transform(model, round)))
      return failure();
    if (!samples.canMeasure())
      return success();
    FailureOr<Figures> figures = measure(model);
    if (succeeded(figures))
      record(*figures);
    return figures;
  }

  std::vector<int64_t> getLabels() const {
    return data.scorer.labels.value_or(std::vector<int64_t>());
  }

  LogicalResult train(StringRef sourceHash) {
    std::string config;
    if (failed(writeConfig(config)))
      return failure();
    std::vector<std::string> outputs =
        getNames(getOutputSpecs(getEntry(model)));
    outputs.resize(numOutputs);
    TrainingRun run{sourceHash.str(),
                    outputs,
                    config,
                    formatFlags(),
                    isForOnnx(),
                    kept.getHash(),
                    judge.samples.getHash(),
                    version1Graphs,
                    judge.floatFigures.score,
                    getLabels()};
    report.finetuned =
        finetune(model, {settings,
                         round,
                         isForOnnx(),
                         judge,
                         {kept, judge.samples, settings.finetuneSteps,
                          settings.seed, settings.checkpoint, run, data.poll}});
    return success(report.finetuned.has_value());
  }

  /// A journal caches what this compiler measured, so unlike a table it depends
  /// on the prepared graph and the release. The goal is left out, so that a
  /// search for another reuses the trials.
  FailureOr<std::string> makeJournalFingerprint() const {
    std::string text = formatFlags();
    if (failed(writeConfig(text)))
      return failure();
    llvm::raw_string_ostream os(text);
    os << llvm::formatv(
        "{0} {1} {2} {3} {4} {5} {6:E17}", QOPT_VERSION, preparedHash,
        static_cast<int>(form), report.judgesScores, kept.getHash(),
        judge.samples.getHash(), judge.floatFigures.score.value_or(NAN));
    llvm::interleaveComma(getLabels(), os);
    return llvm::utohexstr(llvm::xxh3_64bits(text));
  }

  /// Appends to `text`.
  LogicalResult writeConfig(std::string &text) const {
    // The options that `formatFlags` lists are left out.
    ConfigOptions options = settings.config;
    options.keys.erase("slice_step");
    FailureOr<Config> config = Config::read(context, options);
    if (failed(config))
      return failure();
    for (StringRef key : {"scheme", "full_range_weights"})
      if (!getOption(key).empty())
        config->defaults.erase(key);
    if (samples.holdOut > 0)
      config->defaults.set("hold_out",
                           Builder(context).getI64IntegerAttr(samples.holdOut));
    if (samples.addsHeadroom)
      config->defaults.set("headroom", BoolAttr::get(context, true));
    if (report.trustsChannels)
      config->defaults.set("trust_channels",
                           BoolAttr::get(context, *report.trustsChannels));
    config->addRule(context, "fallback", &Config::Rule::tensors,
                    report.getRaisedNames(Precision::Float));
    for (Precision form : kInputForms)
      config->addRule(context, "input_form", &Config::Rule::tensors,
                      report.getRaisedNames(form),
                      StringAttr::get(context, getName(form)));
    config->addRule(context, "weight_bits", &Config::Rule::tensors,
                    report.widenedLayers,
                    Builder(context).getI64IntegerAttr(8));
    config->addRule(context, "int8_weights", &Config::Rule::tensors,
                    report.getInt8WeightNames());
    llvm::raw_string_ostream os(text);
    config->write(os);
    return success();
  }

  /// Empty if the user gave none for this key.
  StringRef getOption(StringRef key) const {
    auto found = settings.config.keys.find(key);
    return found == settings.config.keys.end() ? StringRef() : found->second;
  }

  /// The options that a saved configuration names in its first line.
  /// Checkpoints hash this text and that of the configuration, so neither may
  /// change.
  std::string formatFlags() const {
    std::string text;
    llvm::raw_string_ostream os(text);
    if (StringRef scheme = getOption("scheme");
        !scheme.empty() && scheme != "affine")
      os << ", with --scheme " << scheme;
    if (!getOption("full_range_weights").empty())
      os << ", with --full-range-weights";
    if (StringRef step = getOption("slice_step"); !step.empty() && step != "0")
      os << ", with --slice-step " << step;
    if (settings.finetune)
      os << ", with " << formatFinetuningFlags(settings);
    return text;
  }

  FailureOr<Figures> measure(ModuleOp rounded) const {
    auto measureForm = [&](ModuleOp each) { return samples.measure(each); };
    return mayBeExported() ? measureWithExport(rounded, measureForm)
                           : measureForm(rounded);
  }

  FailureOr<Figures> measureTrial(ModuleOp rounded) const {
    if (data.poll && failed(check(context, data.poll())))
      return failure();
    return measure(rounded);
  }

  void record(const Figures &figures) {
    std::vector<TensorSpec> specs = getOutputSpecs(getEntry(model));
    for (unsigned i : llvm::seq(numOutputs))
      report.outputs.push_back({specs[i].name, figures.sqnrDb[i],
                                mayBeExported()
                                    ? std::optional(figures.exportedSqnrDb[i])
                                    : std::nullopt});
    report.judgedDb = figures.judgedDb;
    report.assuredDb = figures.assuredDb;
    report.agreement = figures.agreement;
    report.tokens = figures.tokens;
    if (figures.score && judge.floatFigures.score)
      report.score = {*judge.floatFigures.score, *figures.score};
    if (report.tuning)
      report.tuning->result.isMet = report.tuning->goal.isMetBy(figures);
  }

  std::chrono::steady_clock::time_point start =
      std::chrono::steady_clock::now();
  ModuleOp model;
  MLIRContext *context;
  const QuantizationData &data;
  const Settings &settings;
  qnn::Recipe recipe;
  PipelineBuilder round;
  SavedForm form;
  ArrayRef<Version1Graph> version1Graphs;
  std::string preparedHash;
  /// The model's own, without the scores that are added to judge it.
  unsigned numOutputs;
  std::optional<Trial> trial;
  bool hasBlocks = false;
  Quantization &result;
  Report &report;
  SampleSets samples;
  const SampleStore &kept = samples.kept;
  const Judge &judge = samples.judge;
};
} // namespace

LogicalResult runQuantizationJob(ModuleOp model, const QuantizationData &data,
                                 const Settings &settings, SavedForm form,
                                 ArrayRef<Version1Graph> version1Graphs,
                                 std::optional<CalibrationTable> &table,
                                 Quantization &result) {
  return Job(model, data, settings, form, version1Graphs, result).run(table);
}

} // namespace qopt
