// The forms in which a softmax meets the product after it.

#ifndef QOPT_DIALECTS_QNN_SOFTMAX_H
#define QOPT_DIALECTS_QNN_SOFTMAX_H

#include "dialects/qnn/QnnOps.h"

namespace qopt::qnn {

/// A softmax along the last axis is `weights / total`.
struct UndividedSoftmax {
  mlir::Value weights, total;
};
UndividedSoftmax createUndividedSoftmax(mlir::OpBuilder &builder,
                                        mlir::Location loc, mlir::Value scores);
/// The scores of such a softmax, or null. Nothing else may read its inner
/// results.
mlir::Value matchUndividedSoftmax(UndividedSoftmax softmax);

/// Turns NaN into 0, as PyTorch does to a row in which every score is hidden.
mlir::Value createNanGuard(mlir::OpBuilder &builder, mlir::Location loc,
                           mlir::Value input);
/// The input of such a guard, if nothing else reads it, or null.
mlir::Value matchNanGuard(mlir::Value result);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_SOFTMAX_H
