// Puts the batches of many files into one stream.

#ifndef QOPT_LIB_DATA_PLANNEDSTREAM_H
#define QOPT_LIB_DATA_PLANNEDSTREAM_H

#include "lib/data/Batching.h"

namespace qopt {

/// Batches of equal shapes that are neighbours in the data.
struct Part {
  /// Without a name, the batches are called by their index.
  std::string name;
  BatchPlan plan;
};

/// Walks through the parts shape by shape, and leaves the reading to its
/// subclass.
class PlannedStream : public SampleStream {
public:
  /// `parts` is in natural order.
  explicit PlannedStream(std::vector<Part> parts);

  int64_t getNumSamples() const final { return starts.back().sample; }
  int64_t getNumBatches() const final { return starts.back().batch; }
  llvm::Expected<Batch> next() final;
  llvm::Expected<std::optional<Batch>> nextIfAny() final;

private:
  /// Reads all rows but the filler. A part's batches are asked for in a row.
  virtual llvm::Error read(size_t part, Batch &batch) = 0;

  struct Position {
    int64_t sample = 0, batch = 0;
  };

  std::vector<Part> parts;
  /// Where each part starts in natural order, and where the last one ends.
  std::vector<Position> starts;
  /// The indices of the parts, in the order of reading.
  std::vector<size_t> order;
  size_t numPartsRead = 0;
  int64_t nextInPart = 0;
};

} // namespace qopt

#endif // QOPT_LIB_DATA_PLANNEDSTREAM_H
