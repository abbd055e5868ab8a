#include "lib/driver/QuantizeModel.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/QnnOps.h"
#include "lib/driver/Calibrate.h"
#include "lib/driver/Command.h"
#include "lib/execution/Executable.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"

#include "mlir/Pass/PassManager.h"

#include <cmath>

using namespace mlir;

namespace qopt {

static LogicalResult transform(ModuleOp model,
                               function_ref<void(OpPassManager &)> build) {
  PassManager pm(model.getContext());
  build(pm);
  if (failed(pm.run(model)))
    return failure();
  qnn::releaseUnusedBlobs(model);
  return success();
}

static LogicalResult measureSqnr(ModuleOp model, ArrayRef<TensorSpec> inputs,
                                 ArrayRef<Reference> references,
                                 Report &report) {
  std::unique_ptr<Executable> executable =
      Executable::compile(model, inputs, Target::OneDnn);
  if (!executable)
    return failure();
  std::vector<Tensor> outputs = executable->allocateOutputs();
  std::vector<double> signal(outputs.size()), noise(outputs.size());
  for (const Reference &reference : references) {
    if (failed(executable->run(reference.inputs, outputs)))
      return failure();
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (auto [expected, got] : llvm::zip(reference.outputs[i].toDoubles(),
                                            outputs[i].toDoubles())) {
        signal[i] += std::isfinite(expected) ? expected * expected : 0;
        noise[i] += expected == got ? 0 : (expected - got) * (expected - got);
      }
    }
  }
  for (auto [i, spec] : llvm::enumerate(executable->getOutputSpecs()))
    report.outputs.push_back(
        {spec.name,
         noise[i] == 0 ? INFINITY : 10 * std::log10(signal[i] / noise[i])});
  return success();
}

static bool hasQuantizedLayer(ModuleOp model) {
  return llvm::any_of(getEntry(model).getOps<qnn::ContractionOpInterface>(),
                      [](qnn::ContractionOpInterface layer) {
                        return qnn::isQuantized(layer.getResult().getType());
                      });
}

FailureOr<Report> quantizeModel(ModuleOp model, SampleStream *samples,
                                CalibrationTable &table,
                                const QuantizeOptions &options) {
  if (hasQuantizedLayer(model))
    return fail(model.getContext())
           << "the model is already quantized; start from its float version";
  Report report;
  report.floatBytes = countConstantBytes(model);
  if (failed(transform(model, [&](OpPassManager &pm) {
        buildPreparePipeline(pm, options.sliceStep);
      })))
    return failure();

  std::vector<Reference> references;
  if (samples) {
    FailureOr<Calibration> calibration = calibrate(model, *samples);
    if (failed(calibration))
      return failure();
    table = std::move(calibration->table);
    references = std::move(calibration->references);
    report.numSqnrSamples = calibration->numReferenceSamples;
  }
  if (failed(check(model.getContext(), table.applyTo(model))) ||
      failed(transform(model, [&](OpPassManager &pm) {
        buildInt8Pipeline(pm, {/*table=*/"", options.fullRangeWeights});
      })))
    return failure();
  report.int8Bytes = countConstantBytes(model);
  report.numCalibrationSamples = table.numSamples;
  if (!samples) {
    report.describe(model);
    return report;
  }

  OwningOpRef<ModuleOp> specialized =
      cloneWithShapes(model, samples->getSpecs());
  if (!specialized ||
      failed(measureSqnr(model, samples->getSpecs(), references, report)))
    return failure();
  report.describe(*specialized);
  return report;
}

} // namespace qopt
