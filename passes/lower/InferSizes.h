// Finds a formula for every dimension of a graph.

#ifndef QOPT_PASSES_LOWER_INFERSIZES_H
#define QOPT_PASSES_LOWER_INFERSIZES_H

#include "passes/lower/SizeEntries.h"

namespace qopt::lower {

struct InferredSizes {
  SizeMap shapes;
  /// For `qnn::kAmountsAttr`.
  llvm::DenseMap<mlir::Operation *, Sizes> amounts;
  /// The constant that can stand in for the target of a resize.
  llvm::DenseMap<mlir::Operation *, qnn::Shape> targets;
};

/// The graph must be valid for the example. Where an op cannot be lowered with
/// an open size, its dimensions are fixed. The result is incomplete if that, or
/// anything else, leaves `assumptions` stale.
InferredSizes inferSizes(mlir::Block &body, Assumptions &assumptions);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_INFERSIZES_H
