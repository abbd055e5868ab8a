// Arithmetic on one stored element, for the bodies of generated loops.

#ifndef QOPT_DIALECTS_QNN_SCALARS_H
#define QOPT_DIALECTS_QNN_SCALARS_H

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace qopt::qnn {

/// In each function `type` is the qnn element or tensor type, which knows the
/// signedness that the signless scalars have lost.

/// `value` as stored in `type`, saturated.
mlir::Value buildStoredConstant(mlir::ImplicitLocOpBuilder &b, mlir::Type type,
                                double value);
mlir::Value buildAdd(mlir::ImplicitLocOpBuilder &b, mlir::Value lhs,
                     mlir::Value rhs);
mlir::Value buildMul(mlir::ImplicitLocOpBuilder &b, mlir::Value lhs,
                     mlir::Value rhs);
mlir::Value buildEqual(mlir::ImplicitLocOpBuilder &b, mlir::Value lhs,
                       mlir::Value rhs);

/// A quantized value minus its one zero point, in 32 bits.
mlir::Value buildCentred(mlir::ImplicitLocOpBuilder &b, mlir::Type type,
                         mlir::Value stored);
/// Of signed integers, with ties away from zero. A divisor of 0 counts as 1.
/// `byReciprocal` is faster for 32-bit integers whose row shares one divisor,
/// but needs a 64-bit product.
mlir::Value buildRoundedQuotient(mlir::ImplicitLocOpBuilder &b, mlir::Value lhs,
                                 mlir::Value rhs, bool byReciprocal = false);

/// Floats propagate NaN.
mlir::Value buildMax(mlir::ImplicitLocOpBuilder &b, mlir::Type type,
                     mlir::Value lhs, mlir::Value rhs);
mlir::Value buildMin(mlir::ImplicitLocOpBuilder &b, mlir::Type type,
                     mlir::Value lhs, mlir::Value rhs);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_SCALARS_H
