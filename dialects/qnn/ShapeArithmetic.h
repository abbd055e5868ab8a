// Follows the small tensors from which exporters compute shapes. An entry may
// be known although others of its tensor wait for a dynamic dimension.

#ifndef QOPT_DIALECTS_QNN_SHAPEARITHMETIC_H
#define QOPT_DIALECTS_QNN_SHAPEARITHMETIC_H

#include "dialects/qnn/QnnInterfaces.h"

namespace qopt::qnn {

/// The entries of `value`, with NaN for the unknown. Empty if it is not small.
llvm::SmallVector<double> getKnownNumbers(mlir::Value value);

/// The exact entries of an integer tensor, if all are known.
std::optional<Shape> getKnownIntegers(mlir::Value value);

/// Whether all the entries of a small tensor are known.
bool isKnown(mlir::Value value);

/// The shape that the last operand of `op` holds, dynamic where it is unknown.
mlir::FailureOr<Shape> getRequestedShape(mlir::Operation *op);

/// Whether `value` needs more of the function's inputs than their shapes.
bool dependsOnData(mlir::Value value);
/// All such values of a block.
llvm::DenseSet<mlir::Value> findDataDependent(mlir::Block &block);

/// Those, and the values that come from shapes by ops which are not followed
/// here. Only a run tells what they are.
llvm::DenseSet<mlir::Value> findUnforeseen(mlir::Block &block);

/// Folds an integer or boolean result whose entries are known. All other
/// constants are left to qopt-fuse-constant.
mlir::OpFoldResult foldShapeArithmetic(mlir::Operation *op);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_SHAPEARITHMETIC_H
