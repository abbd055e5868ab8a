// An output of classes or flags has no meaningful SQNR, and no gradient. The
// real scores that it is derived from have both.

#ifndef QOPT_LIB_TUNING_SCORES_H
#define QOPT_LIB_TUNING_SCORES_H

#include "mlir/IR/BuiltinOps.h"

namespace qopt {

/// What follows from a threshold or a non-maximum suppression, if no layer
/// does. One doubtful box shifts all the rows after it, so these have no
/// meaningful SQNR.
llvm::DenseSet<mlir::Value> findDetections(mlir::ModuleOp model);

/// Makes a calibrated float model also return the scores behind its detections
/// and its integer and boolean outputs, after its own.
void addScoreOutputs(mlir::ModuleOp model);

/// Leaves the first `count` outputs.
void truncateOutputs(mlir::ModuleOp model, unsigned count);

} // namespace qopt

#endif // QOPT_LIB_TUNING_SCORES_H
