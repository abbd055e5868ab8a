#include "lib/driver/RunModel.h"

#include "lib/data/Progress.h"
#include "lib/driver/Command.h"

#include "llvm/Support/Format.h"

using namespace mlir;

namespace qopt {

static constexpr unsigned kWarmUpRuns = 10;
static constexpr size_t kPrintedValues = 64;

/// Removes the rows that only filled a batch.
static LogicalResult dropFiller(MLIRContext *context, const Batch &batch,
                                StringRef name, Tensor &output) {
  int64_t batchSize = batch.inputs.front().shape.front();
  if (output.shape.empty() || output.shape.front() != batchSize)
    return fail(context) << "output '" << name << "' has no batch axis, so the "
                         << "number of samples must be a multiple of "
                         << batchSize;
  output.shape.front() -= batch.fillerRows;
  output.bytes.resize(countElements(output.shape) * getByteWidth(output.type));
  return success();
}

FailureOr<Timing> benchmark(Runner &runner, ArrayRef<Tensor> inputs,
                            unsigned runs) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times(size_t{runs} + std::min(runs, kWarmUpRuns));
  for (double &time : times) {
    Clock::time_point start = Clock::now();
    if (failed(runner.run(inputs)))
      return failure();
    time =
        std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }
  times.erase(times.begin(), times.end() - runs);
  llvm::sort(times);
  return Timing{(times[(runs - 1) / 2] + times[runs / 2]) / 2, times.front(),
                times.back()};
}

namespace {
struct BatchResult {
  std::string name;
  std::vector<Tensor> outputs;
};
} // namespace

/// Moves output `index` of every batch into `result`.
static void collect(MutableArrayRef<BatchResult> batches, size_t index,
                    const std::string &name, RunResult &result) {
  auto getRowShape = [&](const BatchResult &batch) {
    ArrayRef<int64_t> shape = batch.outputs[index].shape;
    return shape.drop_front(shape.empty() ? 0 : 1);
  };
  if (batches.size() == 1 ||
      !llvm::all_equal(llvm::map_range(batches, getRowShape))) {
    for (BatchResult &batch : batches) {
      result.names.push_back(batches.size() == 1 ? name
                                                 : name + "/" + batch.name);
      result.tensors.push_back(std::move(batch.outputs[index]));
    }
    return;
  }
  Shape shape = {0};
  llvm::append_range(shape, getRowShape(batches.front()));
  Tensor stacked(batches.front().outputs[index].type, shape);
  for (BatchResult &batch : batches) {
    Tensor part = std::move(batch.outputs[index]);
    stacked.shape[0] += part.shape.empty() ? 1 : part.shape[0];
    llvm::append_range(stacked.bytes, part.bytes);
  }
  result.names.push_back(name);
  result.tensors.push_back(std::move(stacked));
}

FailureOr<RunResult> runSamples(Runner &runner, SampleStream *samples,
                                unsigned timedRuns) {
  MLIRContext *context = runner.getContext();
  int64_t numBatches = samples ? samples->getNumBatches() : 1;
  std::vector<BatchResult> batches(numBatches);
  RunResult result;
  ProgressBar progress("running");
  for (int64_t i = 0; i < numBatches; ++i) {
    progress.update(i, numBatches);
    Batch batch;
    if ((samples && failed(check(context, samples->next().moveInto(batch)))) ||
        failed(runner.run(batch.inputs)))
      return failure();
    batches[batch.index] = {batch.name, runner.getOutputs()};
    for (auto [spec, output] :
         llvm::zip(runner.getOutputSpecs(), batches[batch.index].outputs))
      if (batch.fillerRows > 0 &&
          failed(dropFiller(context, batch, spec.name, output)))
        return failure();
    if (batch.index == 0 && timedRuns > 0) {
      result.timing = benchmark(runner, batch.inputs, timedRuns);
      if (!result.timing)
        return failure();
      result.timedInputs = std::move(batch.inputs);
    }
  }
  for (auto [index, spec] : llvm::enumerate(runner.getOutputSpecs()))
    collect(batches, index, spec.name, result);
  return result;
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
