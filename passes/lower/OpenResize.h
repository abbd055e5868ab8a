// The tables of a resize along an axis whose sizes are open. Each run computes
// them.

#ifndef QOPT_PASSES_LOWER_OPENRESIZE_H
#define QOPT_PASSES_LOWER_OPENRESIZE_H

#include "dialects/qnn/QnnOps.h"
#include "passes/lower/LinalgBuilders.h"

namespace qopt::lower {

/// Output `x` lies at `(x * step + start) / divisor` in the input.
class OpenAxis {
public:
  /// For entry `i` of the op's axes. Nothing if its sizes are fixed.
  static std::optional<OpenAxis> find(qnn::ResizeOp op, size_t i);

  bool changesNothing() const { return from == to && step == divisor; }

  /// The index that each output reads.
  mlir::Value buildNearest(Builder &b, qnn::NearestMode mode) const;
  /// For a linear resize, the two indices that each output reads.
  mlir::Value buildTaps(Builder &b) const;
  /// Their weights: floats, or with `bits` integers with so much fraction.
  mlir::Value buildWeights(Builder &b, std::optional<int> bits) const;

  int64_t index;
  Size from, to;

private:
  /// The dividend, which is not negative, and the divisor, which is positive.
  std::pair<mlir::Value, mlir::Value> locate(Builder &b) const;
  mlir::Value clamp(Builder &b, mlir::Value position) const;

  Size step, start, divisor;
  bool startsLoneOutputAtZero = false;
};

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_OPENRESIZE_H
