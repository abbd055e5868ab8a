// The kinds of data behind `SampleStream::open`.

#ifndef QOPT_LIB_DATA_SAMPLESOURCES_H
#define QOPT_LIB_DATA_SAMPLESOURCES_H

#include "lib/data/Batching.h"

namespace qopt {

/// Walks through a `BatchPlan`, and leaves the reading to its subclass.
class PlannedStream : public SampleStream {
public:
  explicit PlannedStream(BatchPlan plan) : plan(std::move(plan)) {}

  llvm::ArrayRef<TensorSpec> getSpecs() const final { return plan.specs; }
  int64_t getNumSamples() const final { return plan.numSamples; }
  int64_t getNumBatches() const final { return plan.getNumBatches(); }
  llvm::Expected<Batch> next() final;

private:
  /// Reads all rows but the filler.
  virtual llvm::Error read(Batch &batch) = 0;

  BatchPlan plan;
  int64_t nextBatch = 0;
};

// Errors from these two leave naming `path` to the caller.

llvm::Expected<std::unique_ptr<SampleStream>>
openArraySamples(llvm::StringRef path, llvm::ArrayRef<TensorSpec> inputs,
                 OpenBatch openBatch);

llvm::Expected<std::unique_ptr<SampleStream>>
openImageSamples(llvm::StringRef path, llvm::ArrayRef<TensorSpec> inputs,
                 const ImageOptions &options);

} // namespace qopt

#endif // QOPT_LIB_DATA_SAMPLESOURCES_H
