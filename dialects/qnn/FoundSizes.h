// The sizes that only a run can find, because they depend on values.

#ifndef QOPT_DIALECTS_QNN_FOUNDSIZES_H
#define QOPT_DIALECTS_QNN_FOUNDSIZES_H

#include "dialects/qnn/QnnOps.h"

namespace qopt::qnn {

/// The size operands that do not follow from constants and shapes.
llvm::SmallVector<mlir::OpOperand *> listFoundSizes(mlir::Block &block);
/// Whether there is one, or a search that is not padded.
bool hasFoundSizes(mlir::Block &block);

/// Pads each search, and picks what it found by a count. Then all found sizes
/// are operands.
mlir::LogicalResult countSearchResults(mlir::Block &block);

/// Rebuilds each of `listFoundSizes` from what `replace` gives for its unknown
/// entries. That gets each once, as an int64 scalar with the builder after it,
/// and returns a vector of one int64.
mlir::LogicalResult replaceFoundSizes(
    mlir::Block &block,
    llvm::function_ref<mlir::Value(mlir::OpBuilder &, mlir::Value)> replace);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_FOUNDSIZES_H
