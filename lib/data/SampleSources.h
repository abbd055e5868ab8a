// The kinds of data behind `SampleStream::open`.

#ifndef QOPT_LIB_DATA_SAMPLESOURCES_H
#define QOPT_LIB_DATA_SAMPLESOURCES_H

#include "lib/data/ArrayReader.h"
#include "lib/data/Folder.h"
#include "lib/data/Samples.h"

namespace qopt {

/// `openArrays` or `openTestDataSet`.
using ArrayOpener = llvm::Expected<std::vector<ArrayReader>> (*)(
    llvm::StringRef path, llvm::ArrayRef<TensorSpec> inputs);

// An error about one file is a `FileError`. Others leave naming the data to the
// caller.

llvm::Expected<std::unique_ptr<SampleStream>>
openStackedSamples(llvm::StringRef path, llvm::ArrayRef<TensorSpec> inputs,
                   OpenBatch openBatch);

/// Each entry is a sample or a batch, with shapes of its own.
llvm::Expected<std::unique_ptr<SampleStream>>
openSeparateSamples(std::vector<FolderEntry> entries, ArrayOpener opener,
                    llvm::ArrayRef<TensorSpec> inputs);

llvm::Expected<std::unique_ptr<SampleStream>>
openImageSamples(std::vector<FolderEntry> files,
                 llvm::ArrayRef<TensorSpec> inputs,
                 const ImageOptions &options);

bool takesImages(llvm::ArrayRef<TensorSpec> inputs);

} // namespace qopt

#endif // QOPT_LIB_DATA_SAMPLESOURCES_H
