#include "lib/data/Samples.h"

#include "lib/data/SampleSources.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;

namespace qopt {

Expected<std::unique_ptr<SampleStream>>
SampleStream::open(StringRef path, ArrayRef<TensorSpec> inputs,
                   const ImageOptions &images, OpenBatch openBatch) {
  bool isFolder = sys::fs::is_directory(path);
  auto stream = isFolder ? openImageSamples(path, inputs, images)
                         : openArraySamples(path, inputs, openBatch);
  if (!stream)
    return createFileError(path, stream.takeError());
  if (!isFolder && (!images.mean.empty() || !images.std.empty() || images.bgr))
    return createFileError(
        path, createStringError("mean, std and bgr apply only to a folder of "
                                "images; arrays must be preprocessed already"));
  return stream;
}

Expected<Batch> PlannedStream::next() {
  Batch batch = plan.makeBatch(nextBatch++);
  if (Error error = read(batch))
    return error;
  repeatLastSample(batch);
  return batch;
}

} // namespace qopt
