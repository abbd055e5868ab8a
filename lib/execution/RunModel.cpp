#include "lib/execution/RunModel.h"

#include "lib/data/NumberFormat.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"

#include "llvm/Support/Format.h"

using namespace mlir;

namespace qopt {

static constexpr unsigned kWarmUpRuns = 10;
static constexpr size_t kPrintedValues = 64;

static size_t getRowBytes(const Tensor &tensor) {
  return tensor.bytes.size() / tensor.shape.front();
}

/// The inputs of `batch`, with other values in the filler. The first sample
/// keeps the batch's extremes, on which dynamic scales depend.
static std::vector<Tensor> changeFiller(const Batch &batch) {
  enum class Filler : uint8_t { FirstSample, Zeros, Ones };
  std::vector<Tensor> inputs = batch.inputs;
  bool isChanged = false;
  for (Filler filler : {Filler::FirstSample, Filler::Zeros, Filler::Ones}) {
    for (auto [input, original] : llvm::zip(inputs, batch.inputs)) {
      size_t rowBytes = getRowBytes(input), width = getByteWidth(input.type);
      MutableArrayRef<char> bytes =
          MutableArrayRef(input.bytes).drop_front(batch.numSamples * rowBytes);
      char element[sizeof(double)];
      const char isOne = filler == Filler::Ones;
      llvm::cantFail(convertNumbers(NumberFormat::get(ElementType::Bool), isOne,
                                    NumberFormat::get(input.type), element));
      for (auto [i, byte] : llvm::enumerate(bytes))
        byte = filler == Filler::FirstSample ? original.bytes[i % rowBytes]
                                             : element[i % width];
      isChanged |= input.bytes != original.bytes;
    }
    if (isChanged)
      break;
  }
  return inputs;
}

/// Whether the samples' results lie along axis 0 of `output`, which its size
/// alone does not prove. `other` is that output with another filler.
static bool hasRowPerSample(const Batch &batch, const Tensor &output,
                            const Tensor &other) {
  if (output.shape.empty() ||
      output.shape.front() != batch.numSamples + batch.fillerRows)
    return false;
  size_t rowBytes = getRowBytes(output), kept = batch.numSamples * rowBytes;
  ArrayRef<char> bytes = output.bytes;
  // Rows that differ whatever the input are not those of equal samples.
  if (output.bytes == other.bytes)
    return bytes.take_back(rowBytes) == bytes.slice(kept - rowBytes, rowBytes);
  return bytes.take_front(kept) == ArrayRef(other.bytes).take_front(kept);
}

static LogicalResult checkFillerIsHarmless(Runner &runner, const Batch &batch,
                                           ArrayRef<Tensor> outputs) {
  if (failed(runner.run(changeFiller(batch))))
    return failure();
  for (auto [spec, output, other] :
       llvm::zip(runner.getOutputSpecs(), outputs, runner.getOutputs()))
    if (!hasRowPerSample(batch, output, other))
      return fail(runner.getContext())
             << "output '" << spec.name << "' has no batch axis in front, or "
             << "mixes the samples, so their number must be a multiple of "
             << batch.numSamples + batch.fillerRows;
  return success();
}

static void dropFillerResults(const Batch &batch, Tensor &output) {
  int64_t &rows = output.shape.front();
  rows = rows / (batch.numSamples + batch.fillerRows) * batch.numSamples;
  output.bytes.resize(countElements(output.shape) * getByteWidth(output.type));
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
  size_t size = 0;
  for (const BatchResult &batch : batches)
    size += batch.outputs[index].bytes.size();
  stacked.bytes.reserve(size);
  for (BatchResult &batch : batches) {
    Tensor part = std::move(batch.outputs[index]);
    stacked.shape[0] += part.shape.empty() ? 1 : part.shape[0];
    llvm::append_range(stacked.bytes, part.bytes);
  }
  result.names.push_back(name);
  result.tensors.push_back(std::move(stacked));
}

FailureOr<RunResult> runSamples(Runner &runner, SampleStream *samples,
                                unsigned timedRuns, bool areRowsApart,
                                bool keepsFirst) {
  MLIRContext *context = runner.getContext();
  int64_t numBatches = samples ? samples->getNumBatches() : 1;
  std::vector<BatchResult> batches(numBatches);
  RunResult result;
  // The filler is tried once for each shape.
  std::optional<int64_t> triedAt;
  ProgressBar progress("running");
  for (int64_t i = 0; i < numBatches; ++i) {
    progress.update(i, numBatches);
    Batch batch;
    if ((samples && failed(check(context, samples->next().moveInto(batch)))) ||
        failed(runner.run(batch.inputs)))
      return failure();
    batches[batch.index] = {batch.name, runner.getOutputs()};
    if (batch.fillerRows > 0) {
      std::vector<Tensor> &outputs = batches[batch.index].outputs;
      if (!areRowsApart && triedAt != runner.getNumShapes() &&
          failed(checkFillerIsHarmless(runner, batch, outputs)))
        return failure();
      triedAt = runner.getNumShapes();
      for (Tensor &output : outputs)
        dropFillerResults(batch, output);
    }
    if (batch.index == 0 && timedRuns > 0) {
      result.timing = benchmark(runner, batch.inputs, timedRuns);
      if (!result.timing)
        return failure();
    }
    if (batch.index == 0 && (timedRuns > 0 || keepsFirst))
      result.firstInputs = std::move(batch.inputs);
  }
  for (auto [index, spec] : llvm::enumerate(runner.getOutputSpecs()))
    collect(batches, index, spec.name, result);
  return result;
}

void printTensor(raw_ostream &os, StringRef name, const Tensor &tensor) {
  size_t count = tensor.getNumElements();
  Tensor first(tensor.type,
               static_cast<int64_t>(std::min(count, kPrintedValues)));
  std::copy_n(tensor.bytes.begin(), first.bytes.size(), first.bytes.begin());
  os << printable(name) << ": " << formatShape(tensor.shape) << ' '
     << getName(tensor.type) << " [";
  llvm::interleaveComma(first.toDoubles(), os, [&](double value) {
    os << llvm::format(isFloat(tensor.type) ? "%.6g" : "%.0f", value);
  });
  os << (count > kPrintedValues ? ", ...]\n" : "]\n");
}

} // namespace qopt
