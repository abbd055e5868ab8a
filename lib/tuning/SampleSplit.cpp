#include "lib/tuning/SampleSplit.h"

namespace qopt {

llvm::Expected<std::optional<Batch>> SampleSplit::nextIfAny() {
  while (true) {
    llvm::Expected<std::optional<Batch>> next = source.nextIfAny();
    if (!next)
      return next;
    std::optional<Batch> &batch = *next;
    if (!batch)
      return next;
    peaks.add(*batch);
    numSamples += batch->numSamples;
    bool isAside = isHeldOut(batch->index, holdOut);
    if (SampleStore *store = isAside ? heldOut : kept)
      if (llvm::Error error = store->add(*batch))
        return error;
    if (!isAside)
      return next;
  }
}

std::optional<int64_t> SampleSplit::getNumSamplesIfKnown() const {
  std::optional<int64_t> count = source.getNumSamplesIfKnown();
  return count && holdOut > 0 ? *count - *count / holdOut : count;
}

llvm::Error storeAll(BatchSource &source, SampleStore &store) {
  while (true) {
    std::optional<Batch> batch;
    if (llvm::Error error = source.nextIfAny().moveInto(batch))
      return error;
    if (!batch)
      return llvm::Error::success();
    if (llvm::Error error = store.add(*batch))
      return error;
  }
}

} // namespace qopt
