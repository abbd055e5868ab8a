#include "lib/driver/QuantizeModel.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "dialects/qnn/Source.h"
#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/QuantizationJob.h"
#include "lib/driver/StoredFiles.h"
#include "lib/execution/Signature.h"
#include "lib/onnx/Export.h"
#include "lib/runtime/Threads.h"
#include "passes/Pipelines.h"
#include "passes/prepare/Config.h"
#include "passes/quantize/Qdq.h"

using namespace mlir;

namespace qopt {

static void warnOfLostOutputs(MLIRContext *context, const Report &report) {
  constexpr double kUselessDb = 10;
  for (const Report::Output &output : report.outputs)
    if (report.isIntegerOnly && !report.tuning && output.sqnrDb < kUselessDb)
      emitWarning(UnknownLoc::get(context))
          << "output '" << output.name
          << "' is far from the float model's; if the default arithmetic does "
             "better, raise table_bits or restore ops in a --config";
}

static void warnOfFloatModel(MLIRContext *context, const Report &report) {
  double work = 0;
  for (const RaisedLayer &layer : report.raised)
    work += layer.precision == Precision::Float ? layer.workShare : 0;
  if (work > 0.5 || (!report.raised.empty() && report.getInputForms().empty() &&
                     report.numInt8Layers == 0))
    emitWarning(UnknownLoc::get(context))
        << "most of the model stays in float for its accuracy, so it gains "
           "little speed";
}

static bool isQuantizedLayer(qnn::ContractionOpInterface layer) {
  return qnn::isQuantized(layer.getResult().getType());
}

/// For a model that is already quantized.
static LogicalResult checkScalesStay(ModuleOp model, const Settings &settings,
                                     bool readsTable) {
  qnn::Recipe recipe = qnn::Recipe::ofModel(getEntry(model)), plain;
  FailureOr<Config> config = Config::read(model.getContext(), settings.config);
  if (failed(config))
    return failure();
  // The model's own recipe also has the keys that it was quantized with.
  qnn::Recipe asked;
  bool asksForMore = !settings.config.config.empty() || !config->rules.empty();
  for (NamedAttribute key : config->defaults) {
    qnn::findRecipeKey(key.getName())->set(asked, key.getValue());
    // The defaults of these may be spelled out.
    asksForMore |= !llvm::is_contained({"effort", "scheme", "slice_step"},
                                       key.getName().strref());
  }
  // Integer-only arithmetic does need the other keys, for the float ops.
  bool configuresScales =
      recipe.integerOnly ? recipe.weightBits != plain.weightBits ||
                               recipe.activationBits != plain.activationBits ||
                               recipe.granularity != plain.granularity ||
                               recipe.symmetric || recipe.signedness
                         : asksForMore;
  if (readsTable || asked.sliceStep.value_or(0) != 0 ||
      asked.fullRangeWeights || asked.scheme != plain.scheme ||
      configuresScales || settings.hasGoal() || settings.finetune ||
      asked.effort != plain.effort)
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
  return describeQuantized(model, batch.value_or(Batch()).inputs, report);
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
  if (!settings.hasAnyGoal() &&
      (settings.maxTime || !settings.journal.empty() ||
       settings.maxTrials != Settings().maxTrials))
    return refuse(
        "a budget or a journal needs a goal, and --min-sqnr 0 is none");
  if (settings.powerOfTwo && settings.finetune != Finetuning::Tqt)
    return refuse("--power-of-two needs --finetune tqt");
  if (!settings.finetune &&
      (settings.freezeActivations || !settings.checkpoint.empty() ||
       settings.seed || settings.finetuneSteps != Settings().finetuneSteps))
    return refuse("--finetune-steps, --seed, --freeze-activations and "
                  "--checkpoint need --finetune");
  return success();
}

FailureOr<Quantization> quantizeModel(ModuleOp model,
                                      const QuantizationData &data,
                                      const Settings &settings,
                                      SavedForm form) {
  MLIRContext *context = model.getContext();
  bool forOnnx = form == SavedForm::Onnx;
  runtime::ThreadScope threads(settings.threads);
  StoredFiles stored;
  bool makesTable = data.calibration || !settings.shards.empty();
  ArrayRef<std::string> tablePaths = settings.shards;
  if (!makesTable && !settings.table.empty())
    tablePaths = settings.table;
  if (failed(checkRequest(context, data, settings)) ||
      failed(stored.read(tablePaths, model, settings)))
    return failure();

  Quantization result;
  Report &report = result.report;
  report.floatBytes = countConstantBytes(model);
  bool hadScales = !getEntry(model).getOps<qnn::DequantizeOp>().empty();
  if (failed(transform(model, [&](OpPassManager &pm) {
        buildPreparePipeline(pm, settings.config, /*ownsData=*/true);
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
    if (failed(checkScalesStay(model, settings, stored.hasTable())))
      return failure();
    if (!report.isIntegerOnly) {
      if (data.validation || data.scorer || !settings.savedConfig.empty())
        return fail(context) << "the model is already quantized, so there is "
                                "nothing to validate or to configure";
      getEntry(model)->removeAttr(qnn::kSourceAttr);
      if (failed(keepQuantization(model, data.calibration, report, forOnnx)))
        return failure();
      return result;
    }
    // Its float ops need ranges, and some have no names yet.
    if (failed(transform(model, [](OpPassManager &pm) {
          pm.addPass(createUnsealSourcePass());
          pm.addPass(createNameTensorsPass());
          pm.addPass(createSealSourcePass());
        })))
      return failure();
  }

  std::optional<CalibrationTable> table;
  if (failed(stored.mergeTables(model, table)) ||
      failed(runQuantizationJob(model, data, settings, form,
                                stored.version1Graphs, table, result)))
    return failure();
  getEntry(model)->removeAttr(qnn::kSourceAttr);
  warnOfLostOutputs(context, report);
  if (!result.missesGoal())
    warnOfFloatModel(context, report);
  if (makesTable)
    result.newTable = std::move(table);
  return result;
}

} // namespace qopt
