// Samples from arrays: .npy files, .npz files and ONNX test data sets.

#include "lib/data/ArrayFile.h"
#include "lib/data/PlannedStream.h"
#include "lib/data/SampleSources.h"

using namespace llvm;

namespace qopt {
namespace {

/// The arrays at one path, one per input.
struct Arrays {
  std::vector<ArrayReader> readers;
  std::vector<Shape> shapes;
};

Expected<Arrays> openChecked(ArrayOpener opener, StringRef path,
                             ArrayRef<TensorSpec> inputs) {
  Arrays arrays;
  if (Error error = opener(path, inputs).moveInto(arrays.readers))
    return createFileError(path, std::move(error));
  for (auto [input, reader] : zip_equal(inputs, arrays.readers)) {
    if (Error error = checkType(reader.getHeader().format, input.type))
      return createFileError(path, blameInput(input, std::move(error)));
    arrays.shapes.push_back(reader.getHeader().shape);
  }
  return arrays;
}

/// Where a part is, and the shapes that its plan was made for.
struct Source {
  std::string path;
  std::vector<Shape> shapes;
};

/// Opens each source again when its turn comes, so that one is open at a time.
class ArrayStream final : public PlannedStream {
public:
  ArrayStream(std::vector<Part> parts, std::vector<Source> sources,
              ArrayOpener opener, ArrayRef<TensorSpec> inputs)
      : PlannedStream(std::move(parts)), sources(std::move(sources)),
        opener(opener), inputs(inputs) {}

private:
  Error read(size_t part, Batch &batch) override {
    const Source &source = sources[part];
    if (openPart != part) {
      arrays = {};
      if (Error error =
              openChecked(opener, source.path, inputs).moveInto(arrays))
        return error;
      if (arrays.shapes != source.shapes)
        return createFileError(source.path,
                               createStringError("changed while being read"));
      openPart = part;
    }
    for (auto [input, reader, tensor] :
         zip_equal(inputs, arrays.readers, batch.inputs))
      if (Error error =
              reader.read(input.type, dropFiller(tensor, batch.fillerRows)))
        return createFileError(source.path,
                               blameInput(input, std::move(error)));
    return Error::success();
  }

  std::vector<Source> sources;
  ArrayOpener opener;
  std::vector<TensorSpec> inputs;
  std::optional<size_t> openPart;
  Arrays arrays;
};

Expected<std::unique_ptr<SampleStream>>
openStream(std::vector<FolderEntry> entries, ArrayOpener opener,
           ArrayRef<TensorSpec> inputs,
           function_ref<Expected<BatchPlan>(ArrayRef<Shape>)> makePlan) {
  std::vector<Part> parts;
  std::vector<Source> sources;
  for (FolderEntry &entry : entries) {
    Expected<Arrays> arrays = openChecked(opener, entry.path, inputs);
    if (!arrays)
      return arrays.takeError();
    Expected<BatchPlan> plan = makePlan(arrays->shapes);
    if (!plan)
      return createFileError(entry.path, plan.takeError());
    parts.push_back({std::move(entry.name), std::move(*plan)});
    sources.push_back({std::move(entry.path), std::move(arrays->shapes)});
  }
  return std::make_unique<ArrayStream>(std::move(parts), std::move(sources),
                                       opener, inputs);
}

} // namespace

Expected<std::unique_ptr<SampleStream>>
openStackedSamples(StringRef path, ArrayRef<TensorSpec> inputs,
                   OpenBatch openBatch) {
  return openStream({{path.str(), ""}}, openArrays, inputs,
                    [&](ArrayRef<Shape> shapes) {
                      return planBatches(inputs, shapes, openBatch);
                    });
}

Expected<std::unique_ptr<SampleStream>>
openSeparateSamples(std::vector<FolderEntry> entries, ArrayOpener opener,
                    ArrayRef<TensorSpec> inputs) {
  return openStream(
      std::move(entries), opener, inputs,
      [&](ArrayRef<Shape> shapes) { return planSeparateFile(inputs, shapes); });
}

} // namespace qopt
