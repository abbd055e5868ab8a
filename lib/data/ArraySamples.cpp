// Samples from a .npy or .npz file.

#include "lib/data/ArrayFile.h"
#include "lib/data/SampleSources.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace qopt {
namespace {

class ArrayStream final : public PlannedStream {
public:
  ArrayStream(BatchPlan plan, StringRef path, std::vector<ArrayReader> readers)
      : PlannedStream(std::move(plan)), path(path),
        readers(std::move(readers)) {}

private:
  Error read(Batch &batch) override {
    for (auto [spec, reader, tensor] :
         zip_equal(getSpecs(), readers, batch.inputs))
      if (Error error =
              reader.read(spec.type, dropFiller(tensor, batch.fillerRows)))
        return createFileError(path, blameInput(spec, std::move(error)));
    return Error::success();
  }

  std::string path;
  std::vector<ArrayReader> readers;
};

/// Mixing floats and integers nearly always means a preprocessing step was
/// missed, and converting would hide it.
Error checkType(NumberFormat data, ElementType model) {
  if ((data.kind == NumberFormat::Float) == isFloat(model))
    return Error::success();
  return createStringError(formatv(
      "found {0} data, expected {1}{2}", data.getName(), getName(model),
      data.getName() == "uint8" ? "; raw pixels need normalizing first" : ""));
}

} // namespace

Expected<std::unique_ptr<SampleStream>>
openArraySamples(StringRef path, ArrayRef<TensorSpec> inputs,
                 OpenBatch openBatch) {
  Expected<std::vector<ArrayReader>> readers = openArrays(path, inputs);
  if (!readers)
    return readers.takeError();

  std::vector<Shape> shapes;
  for (auto [input, reader] : zip_equal(inputs, *readers)) {
    if (Error error = checkType(reader.getHeader().format, input.type))
      return blameInput(input, std::move(error));
    shapes.push_back(reader.getHeader().shape);
  }
  Expected<BatchPlan> plan = planBatches(inputs, shapes, openBatch);
  if (!plan)
    return plan.takeError();
  return std::make_unique<ArrayStream>(std::move(*plan), path,
                                       std::move(*readers));
}

} // namespace qopt
