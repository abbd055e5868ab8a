#include "lib/driver/Calibrate.h"

#include "dialects/qnn/QnnOps.h"
#include "lib/calibration/MinMax.h"
#include "lib/driver/Command.h"
#include "lib/driver/Progress.h"
#include "lib/execution/Executable.h"
#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

static constexpr int64_t kReferenceSamples = 32;
static constexpr size_t kReferenceBytes = size_t{64} << 20;

/// Observes every named float tensor, and returns their names in order.
static SmallVector<StringAttr> insertObservers(func::FuncOp entry) {
  SmallVector<Value> values;
  qnn::forEachValue(entry, [&](Value value) {
    if (qnn::getTensorName(value) &&
        qnn::getTensorType(value).getElementType().isF32())
      values.push_back(value);
  });
  OpBuilder b(entry.getContext());
  for (auto [index, value] : llvm::enumerate(values)) {
    b.setInsertionPointAfterValue(value);
    qnn::ObserveOp::create(b, value.getLoc(), value, index);
  }
  return llvm::map_to_vector(values, qnn::getTensorName);
}

static LogicalResult checkInputs(MLIRContext *context, const Batch &batch,
                                 ArrayRef<TensorSpec> specs) {
  for (auto [input, spec] : llvm::zip(batch.inputs, specs)) {
    if (!isFloat(input.type))
      continue;
    std::vector<double> values = input.toDoubles();
    auto nan =
        llvm::find_if(values, [](double value) { return std::isnan(value); });
    if (nan == values.end())
      continue;
    int64_t rows = input.shape.empty() ? 1 : input.shape[0];
    return fail(context) << "input '" << spec.name
                         << "' holds NaN in calibration sample "
                         << batch.firstSample +
                                (nan - values.begin()) * rows /
                                    static_cast<int64_t>(values.size());
  }
  return success();
}

static size_t countBytes(ArrayRef<Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += tensor.bytes.size();
  return bytes;
}

FailureOr<Calibration> calibrate(ModuleOp model, SampleStream &samples) {
  MLIRContext *context = model.getContext();
  OwningOpRef<ModuleOp> observed = model.clone();
  SmallVector<StringAttr> names = insertObservers(getEntry(*observed));
  std::unique_ptr<Executable> executable =
      Executable::compile(*observed, samples.getSpecs(), Target::OneDnn);
  if (!executable)
    return failure();
  std::vector<MinMax> extremes(names.size());
  executable->setObserver([&](int64_t index, const float *data, int64_t count) {
    extremes[index].update(data, count);
  });

  Calibration calibration;
  calibration.numReferenceSamples = samples.getNumSamples();
  std::vector<Tensor> outputs = executable->allocateOutputs();
  ProgressBar progress("calibrating", samples.getNumSamples());
  for (int64_t i = 0; i < samples.getNumBatches(); ++i) {
    Batch batch;
    if (failed(check(context, samples.next().moveInto(batch))) ||
        failed(checkInputs(context, batch, samples.getSpecs())))
      return failure();
    progress.update(batch.firstSample);
    if (failed(executable->run(batch.inputs, outputs)))
      return failure();
    for (auto [name, seen] : llvm::zip(names, extremes))
      if (seen.hasNaN)
        return fail(context)
               << "the float model gives NaN in tensor '" << name.strref()
               << "' on calibration sample " << batch.firstSample;
    if (batch.firstSample < kReferenceSamples &&
        i * (countBytes(batch.inputs) + countBytes(outputs)) < kReferenceBytes)
      calibration.references.push_back({std::move(batch.inputs), outputs});
    else
      calibration.numReferenceSamples =
          std::min(calibration.numReferenceSamples, batch.firstSample);
  }

  calibration.table.graphHash = hashGraph(model);
  calibration.table.numSamples = samples.getNumSamples();
  for (auto [name, seen] : llvm::zip(names, extremes))
    calibration.table.ranges[getTableKey(name)] =
        seen.min <= seen.max ? qnn::RealRange{seen.min, seen.max}
                             : qnn::RealRange{0, 0};
  return calibration;
}

} // namespace qopt
