// Splits a float layer along its input channels.

#ifndef QOPT_PASSES_PREPARE_SLICING_H
#define QOPT_PASSES_PREPARE_SLICING_H

#include "dialects/qnn/QnnInterfaces.h"
#include "passes/prepare/UniqueNames.h"

namespace qopt {

/// Why `op` cannot be split by `step`, or nothing.
std::string findSlicingObstacle(qnn::ContractionOpInterface op, int64_t step);

/// Replaces `op`, and returns the slices of its input in order.
llvm::SmallVector<mlir::Value> sliceChannels(qnn::ContractionOpInterface op,
                                             int64_t step, UniqueNames &names);

} // namespace qopt

#endif // QOPT_PASSES_PREPARE_SLICING_H
