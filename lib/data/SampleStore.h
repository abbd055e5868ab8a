// Batches that are read more than once, kept in a temporary file.

#ifndef QOPT_LIB_DATA_SAMPLESTORE_H
#define QOPT_LIB_DATA_SAMPLESTORE_H

#include "lib/data/Samples.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/raw_ostream.h"

namespace qopt {

/// Positions in a store. The batches of one list have the same shapes.
using Selection = std::vector<std::vector<size_t>>;

size_t countBatches(const Selection &selection);

class SampleStore {
public:
  /// Of more than `limit` batches, it keeps an even spread.
  explicit SampleStore(size_t limit = SIZE_MAX) : limit(limit) {}

  llvm::Error add(const Batch &batch);
  llvm::Expected<Batch> get(size_t position) const;
  int64_t getIndex(size_t position) const {
    return entries[position].batch.index;
  }

  /// These forget batches, which changes the positions of the others.
  void keepOnly(const Selection &selection);
  void eraseIf(llvm::function_ref<bool(int64_t batchIndex)> isUnwanted);

  bool empty() const { return entries.empty(); }
  size_t size() const { return entries.size(); }
  int64_t countSamples() const;
  /// Of the data of all that was added.
  uint64_t getHash() const { return hash; }

  /// An even spread over the batches of the commonest shapes.
  Selection select(size_t maxBatches = SIZE_MAX,
                   size_t maxShapes = SIZE_MAX) const;
  /// The same, without the silent batches. Those say little about where noise
  /// does harm.
  Selection selectTelling(size_t maxBatches, size_t maxShapes) const;
  size_t countTelling() const;
  /// Without the batches whose indices are `skipped`. The store must outlive
  /// the result.
  std::unique_ptr<BatchSource>
  replay(const llvm::DenseSet<int64_t> &skipped = {}) const;

  /// The indices of the batches that give next to no output.
  llvm::DenseSet<int64_t> silent;

private:
  struct Entry {
    /// With no inputs.
    Batch batch;
    std::vector<TensorSpec> specs;
    uint64_t offset;
  };

  Selection selectFrom(size_t maxBatches, size_t maxShapes,
                       bool withSilent) const;

  std::vector<Entry> entries;
  size_t limit, numOffered = 0, stride = 1;
  uint64_t hash = 0;
  int descriptor = -1;
  std::unique_ptr<llvm::raw_fd_ostream> file;
};

} // namespace qopt

#endif // QOPT_LIB_DATA_SAMPLESTORE_H
