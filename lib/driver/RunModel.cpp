#include "lib/driver/RunModel.h"

#include "lib/driver/Command.h"
#include "lib/driver/Progress.h"

#include "llvm/Support/Format.h"

using namespace mlir;

namespace qopt {

static constexpr unsigned kWarmUpRuns = 10;
static constexpr size_t kPrintedValues = 64;

/// Removes the rows that only filled the last batch.
static LogicalResult dropFiller(MLIRContext *context, const Batch &batch,
                                const TensorSpec &spec, Tensor &stacked) {
  int64_t batchSize = batch.inputs.front().shape.front();
  if (spec.shape.empty() || spec.shape.front() != batchSize)
    return fail(context) << "output '" << spec.name
                         << "' has no batch axis, so the "
                         << "number of samples must be a multiple of "
                         << batchSize;
  stacked.shape.front() -= batch.fillerRows;
  stacked.bytes.resize(countElements(stacked.shape) *
                       getByteWidth(stacked.type));
  return success();
}

FailureOr<RunResult> runModel(MLIRContext *context, Executable &executable,
                              SampleStream *samples) {
  int64_t numBatches = samples ? samples->getNumBatches() : 1;
  RunResult result;
  for (const TensorSpec &spec : executable.getOutputSpecs()) {
    Shape shape = spec.shape;
    if (!shape.empty())
      shape.front() *= numBatches;
    else if (numBatches > 1)
      shape = {numBatches};
    result.outputs.emplace_back(spec.type, shape);
  }

  std::vector<Tensor> outputs = executable.allocateOutputs();
  ProgressBar progress("running", numBatches);
  for (int64_t i = 0; i < numBatches; ++i) {
    progress.update(i);
    Batch batch;
    if ((samples && failed(check(context, samples->next().moveInto(batch)))) ||
        failed(executable.run(batch.inputs, outputs)))
      return failure();
    for (auto [spec, output, stacked] :
         llvm::zip(executable.getOutputSpecs(), outputs, result.outputs)) {
      llvm::copy(output.bytes, stacked.bytes.data() + i * output.bytes.size());
      if (batch.fillerRows > 0 &&
          failed(dropFiller(context, batch, spec, stacked)))
        return failure();
    }
    if (i == 0)
      result.firstBatch = std::move(batch.inputs);
  }
  return result;
}

FailureOr<Timing> benchmark(Executable &executable, ArrayRef<Tensor> inputs,
                            unsigned runs) {
  using Clock = std::chrono::steady_clock;
  std::vector<Tensor> outputs = executable.allocateOutputs();
  std::vector<double> times(size_t{runs} + std::min(runs, kWarmUpRuns));
  for (double &time : times) {
    Clock::time_point start = Clock::now();
    if (failed(executable.run(inputs, outputs)))
      return failure();
    time =
        std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }
  times.erase(times.begin(), times.end() - runs);
  llvm::sort(times);
  return Timing{(times[(runs - 1) / 2] + times[runs / 2]) / 2, times.front(),
                times.back()};
}

void printTensor(raw_ostream &os, StringRef name, const Tensor &tensor) {
  std::vector<double> values = tensor.toDoubles();
  os << printable(name) << ": " << formatShape(tensor.shape) << ' '
     << getName(tensor.type) << " [";
  llvm::interleaveComma(
      ArrayRef(values).take_front(kPrintedValues), os, [&](double value) {
        os << llvm::format(isFloat(tensor.type) ? "%.6g" : "%.0f", value);
      });
  os << (values.size() > kPrintedValues ? ", ...]\n" : "]\n");
}

} // namespace qopt
