#include "lib/driver/QuantizeModel.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "lib/driver/Calibrate.h"
#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/Runner.h"
#include "lib/execution/Signature.h"
#include "lib/onnx/Export.h"
#include "lib/runtime/Threads.h"
#include "passes/Pipelines.h"

#include <cmath>

using namespace mlir;

namespace qopt {

/// Raw inputs take their integers, as `qnn.quantize` would make them.
static std::vector<Tensor> encodeInputs(func::FuncOp entry,
                                        ArrayRef<Tensor> inputs) {
  std::vector<Tensor> encoded;
  for (auto [input, spec] : llvm::zip(inputs, getInputSpecs(entry))) {
    if (input.type == spec.type || !spec.encoding) {
      encoded.push_back(input);
      continue;
    }
    qnn::QuantParams params =
        qnn::QuantParams::of(entry.getArgument(encoded.size()));
    Tensor &stored = encoded.emplace_back(spec.type, input.shape);
    size_t width = getByteWidth(spec.type);
    for (auto [i, real] : llvm::enumerate(input.toDoubles())) {
      int64_t integer = params.quantize(real);
      std::memcpy(&stored.bytes[i * width], &integer, width);
    }
  }
  return encoded;
}

static LogicalResult measureSqnr(ModuleOp model, ArrayRef<Reference> references,
                                 Report &report) {
  Runner runner(model, {Target::OneDnn});
  std::vector<TensorSpec> specs = getOutputSpecs(getEntry(model));
  std::vector<double> signal(specs.size()), noise(specs.size());
  for (const Reference &reference : references) {
    if (failed(runner.run(encodeInputs(getEntry(model), reference.inputs))))
      return failure();
    for (auto [i, output] : llvm::enumerate(runner.getOutputs())) {
      for (auto [expected, got] :
           llvm::zip(reference.outputs[i].toDoubles(), output.toDoubles())) {
        if (const auto &raw = specs[i].encoding;
            raw && isFloat(reference.outputs[i].type))
          got = (got - static_cast<double>(raw->zeroPoint)) * raw->scale;
        signal[i] += std::isfinite(expected) ? expected * expected : 0;
        noise[i] += expected == got ? 0 : (expected - got) * (expected - got);
      }
    }
  }
  for (auto [i, spec] : llvm::enumerate(specs))
    report.outputs.push_back(
        {spec.name,
         noise[i] == 0 ? INFINITY : 10 * std::log10(signal[i] / noise[i])});
  return success();
}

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
  std::vector<TensorSpec> specs = getInputSpecs(getEntry(model));
  for (auto [spec, input] : llvm::zip(specs, inputs))
    spec.shape = input.shape;
  OwningOpRef<ModuleOp> specialized;
  if (!inputs.empty() && !(specialized = cloneWithShapes(model, specs)))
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
                config.weightBits || config.activationBits;
  if (readsTable || settings.sliceStep || settings.fullRangeWeights ||
      settings.scheme != Scheme::Affine || configuresScales)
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
                       forOnnx ? buildQdqPipeline : buildLoweringPreparation)))
    return failure();
  return describe(model, batch.value_or(Batch()).inputs, report);
}

FailureOr<Quantization> quantizeModel(ModuleOp model, BatchSource *samples,
                                      const Settings &settings, bool forOnnx) {
  MLIRContext *context = model.getContext();
  runtime::ThreadScope threads(settings.threads);
  std::optional<CalibrationTable> table;
  if (samples && !settings.shards.empty())
    return fail(context) << "--merge-tables takes the place of --calibration";
  bool makesTable = samples || !settings.shards.empty();
  ArrayRef<std::string> tablePaths = settings.shards;
  if (!makesTable && !settings.table.empty())
    tablePaths = settings.table;
  if ((makesTable &&
       failed(checkOptionalPath(context, settings.table, ".json", {}))) ||
      failed(check(context, readTables(tablePaths).moveInto(table))))
    return failure();

  Report report;
  report.floatBytes = countConstantBytes(model);
  if (failed(transform(model, [&](OpPassManager &pm) {
        buildPreparePipeline(pm, settings.sliceStep, settings.config);
      })))
    return failure();
  qnn::Recipe recipe = qnn::Recipe::ofModel(getEntry(model));
  report.isIntegerOnly = recipe.integerOnly;
  if (recipe.integerOnly && forOnnx)
    return fail(context) << kNoIntegerOnlyOnnx;
  report.cameQuantized = llvm::any_of(
      getEntry(model).getOps<qnn::ContractionOpInterface>(), isQuantizedLayer);
  if (report.cameQuantized) {
    if (failed(checkScalesStay(model, settings, table.has_value())))
      return failure();
    if (!recipe.integerOnly) {
      if (failed(keepQuantization(model, samples, report, forOnnx)))
        return failure();
      return Quantization{std::move(report), std::nullopt};
    }
    // Its float ops need ranges, and some have no names yet.
    if (failed(transform(model, [](OpPassManager &pm) {
          pm.addPass(createNameTensorsPass());
        })))
      return failure();
  }

  std::vector<Reference> references;
  if (samples) {
    FailureOr<Calibration> calibration = calibrate(
        model, *samples, settings.table.empty() ? Detail::Needed : Detail::All);
    if (failed(calibration))
      return failure();
    table = std::move(calibration->table);
    references = std::move(calibration->references);
    report.numSqnrSamples = calibration->numReferenceSamples;
  }
  if (!table)
    return fail(context) << "give samples with --calibration, or a --table";
  report.numCalibrationSamples = table->numSamples;
  if (failed(check(context, table->applyTo(model))) ||
      failed(transform(model,
                       [&](OpPassManager &pm) {
                         buildInt8Pipeline(pm, {/*table=*/"",
                                                settings.fullRangeWeights,
                                                settings.scheme});
                         if (forOnnx)
                           buildQdqPipeline(pm);
                       })) ||
      (samples && failed(measureSqnr(model, references, report))) ||
      failed(describe(model,
                      samples ? ArrayRef(references.front().inputs)
                              : ArrayRef<Tensor>(),
                      report)))
    return failure();
  warnOfLostOutputs(context, report);
  return Quantization{std::move(report),
                      makesTable ? std::move(table) : std::nullopt};
}

LogicalResult Quantization::saveTable(MLIRContext *context,
                                      const Settings &settings) const {
  if (!newTable || settings.table.empty())
    return success();
  return writeFile(context, settings.table,
                   [&](raw_ostream &os) { newTable->write(os); });
}

} // namespace qopt
