// Ops on the same rows, which one kernel can run without the memory in between.

#ifndef QOPT_PASSES_GPU_ROWGROUP_H
#define QOPT_PASSES_GPU_ROWGROUP_H

#include "passes/gpu/Nest.h"

#include <deque>

namespace qopt::simt {

/// Its nests are split into columns, along, and rows, across.
class RowGroup {
public:
  /// A group of only `seed`, if that reduces rows that are contiguous, or
  /// few and long.
  static std::optional<RowGroup> start(const Nest &seed);

  /// These add `nest` at either end, if it fits.
  bool prepend(const Nest &nest);
  bool append(const Nest &nest);
  /// Whether `op` gives the same result before the group as after it.
  bool isIndependentOf(mlir::Operation *op) const;

  enum class Kind : uint8_t { PerRow, PerElement, Reduction };
  struct Member {
    Nest nest;
    Kind kind;
  };
  /// Whether `access` of `member` reads all of a buffer in order, with one
  /// element for each row or for each element.
  bool isPlain(const Member &member, const Access &access) const;

  /// The threads that share a row, and the length of each one's runs.
  int64_t getTeam() const;
  int64_t getSteps() const;
  /// Whether a row is too long to stay in registers.
  bool isStreamed() const;

  int64_t rows = 0, columns = 0, run = 1;
  std::deque<Member> members;

private:
  std::optional<Member> fit(Nest nest) const;
  bool sharesOnlyPlainBuffers() const;
};

/// The op that joins two partial results of a reduction, or null.
mlir::Operation *findCombiner(mlir::linalg::LinalgOp op);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_ROWGROUP_H
