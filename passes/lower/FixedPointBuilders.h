// Rounding arithmetic on integer scalars.

#ifndef QOPT_PASSES_LOWER_FIXEDPOINTBUILDERS_H
#define QOPT_PASSES_LOWER_FIXEDPOINTBUILDERS_H

#include "passes/lower/LinalgBuilders.h"

namespace qopt::lower {

/// A constant of the type of `like`.
inline mlir::Value buildInteger(Builder &b, mlir::Value like, int64_t value) {
  return mlir::arith::ConstantOp::create(
      b, b.getIntegerAttr(like.getType(), value));
}

/// As `qnn::shiftRight`, with no wider intermediate.
mlir::Value buildShiftRight(Builder &b, mlir::Value x, mlir::Value bits,
                            bool tiesAway = false);
mlir::Value buildClamp(Builder &b, mlir::Value x, mlir::Value min,
                       mlir::Value max);
/// Clamps a signed integer to the range of a quantized `type`, and stores it.
mlir::Value buildSaturated(Builder &b, mlir::Value x, mlir::Type type);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_FIXEDPOINTBUILDERS_H
