// Proves bounds on the integers of quantized values.

#ifndef QOPT_DIALECTS_QNN_RANGEANALYSIS_H
#define QOPT_DIALECTS_QNN_RANGEANALYSIS_H

#include "dialects/qnn/QnnInterfaces.h"

namespace qopt::qnn {

/// From the types and the actual weights, for any input. Ops must be recorded
/// in order; a value that was not has the range of its type.
class RangeAnalysis {
public:
  RangeAnalysis() = default;
  /// Records every op in `root`.
  explicit RangeAnalysis(mlir::Operation *root);

  static bool appliesTo(mlir::Operation *op);

  StoredRange lookup(mlir::Value value) const;
  /// The range of `op`'s result, which exceeds its type if it may overflow.
  StoredRange prove(mlir::Operation *op) const;
  void record(mlir::Operation *op);
  void record(mlir::Value result, const StoredRange &range);
  /// Call it before `value` is erased.
  void forget(mlir::Value value) { ranges.erase(value); }

private:
  llvm::DenseMap<mlir::Value, StoredRange> ranges;
};

/// False if a quantized op takes the mean of more values than 32 bits can sum.
/// True while their number is dynamic.
bool hasRoomForInnerSums(mlir::Operation *op);
/// How many values an op takes the mean of: 0 for other ops, and nothing if
/// that is dynamic.
std::optional<int64_t> countAveraged(mlir::Operation *op);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_RANGEANALYSIS_H
