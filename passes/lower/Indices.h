// Checks and resolves the indices that are data.

#ifndef QOPT_PASSES_LOWER_INDICES_H
#define QOPT_PASSES_LOWER_INDICES_H

#include "passes/lower/LinalgBuilders.h"

namespace qopt::lower {

/// Makes the run fail unless `indices`, which are operand 1 of `op` or a part
/// of it, fit an axis of `size`.
void checkIndices(Builder &b, mlir::Operation *op, mlir::Value indices,
                  const Size &size);
/// The same for each column of the last axis. Gives those columns.
llvm::SmallVector<mlir::Value> checkTuples(Builder &b, mlir::Operation *op,
                                           mlir::Value tuples,
                                           const Sizes &sizes);

/// Counts a negative index from the end. A failed check lets the run finish, so
/// the result is always in bounds.
mlir::Value resolveWithin(Builder &b, mlir::Value stored, const Size &size);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_INDICES_H
