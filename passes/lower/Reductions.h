// Builds loops that combine elements along axes, and leave those with size 1.

#ifndef QOPT_PASSES_LOWER_REDUCTIONS_H
#define QOPT_PASSES_LOWER_REDUCTIONS_H

#include "passes/lower/LinalgBuilders.h"

namespace qopt::lower {

/// Folds `axes` into `start`. `combine` gets an element of each input, then the
/// value so far. Later inputs broadcast.
mlir::Value reduce(Builder &b, mlir::ValueRange inputs,
                   llvm::ArrayRef<int64_t> axes, mlir::Value start,
                   ScalarBody combine);

/// In any order, so that the loop vectorizes.
mlir::Value addUp(Builder &b, mlir::Value term, mlir::Value sum);
mlir::Value buildSum(Builder &b, mlir::Value input,
                     llvm::ArrayRef<int64_t> axes);

Size countAlong(mlir::Value input, llvm::ArrayRef<int64_t> axes);
/// The same, as an operand for `buildElementwise`.
mlir::Value buildCount(Builder &b, mlir::Type type, mlir::Value input,
                       llvm::ArrayRef<int64_t> axes);

/// In these, `type` is the qnn type of `input`.
mlir::Value buildMean(Builder &b, mlir::Type type, mlir::Value input,
                      llvm::ArrayRef<int64_t> axes);
mlir::Value buildLargest(Builder &b, mlir::Type type, mlir::Value input,
                         llvm::ArrayRef<int64_t> axes);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_REDUCTIONS_H
