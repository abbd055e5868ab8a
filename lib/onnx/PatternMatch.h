// Finds the ops of one small function in another.

#ifndef QOPT_LIB_ONNX_PATTERNMATCH_H
#define QOPT_LIB_ONNX_PATTERNMATCH_H

#include "dialects/qnn/QnnOps.h"

namespace qopt::onnxio {

/// Whether `op` is a transpose or a reshape that another can undo. At the edge
/// of a pattern, such an op may have merged with those around it.
bool isReversible(mlir::Operation *op);

struct MatchedInput {
  mlir::Value value;
  /// If set, `value` stands for what this op makes of the pattern's argument.
  mlir::Operation *reversible = nullptr;
};

/// What stands for a pattern's arguments, and for its results after the first.
struct Match {
  llvm::SmallVector<MatchedInput> inputs;
  /// Null for one that is given, or that the function has in another type.
  llvm::SmallVector<mlir::Value> furtherResults;
};

/// Matches if `actual` is computed as `expected` is in `pattern`. An op that
/// only selects values may be quantized where the pattern's is not. Unless
/// `canBroadcast`, ops on several tensors of open shapes must have the location
/// of `actual`.
std::optional<Match> matchPattern(mlir::Block &pattern, mlir::Value expected,
                                  mlir::Value actual, bool canBroadcast);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_PATTERNMATCH_H
