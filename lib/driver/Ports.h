// Applies --shape and --outputs to a model in MLIR.

#ifndef QOPT_LIB_DRIVER_PORTS_H
#define QOPT_LIB_DRIVER_PORTS_H

#include "lib/onnx/Import.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"

namespace qopt {

/// Gives the named inputs their `shapes`, and infers all other shapes again.
mlir::LogicalResult
applyShapes(mlir::func::FuncOp entry,
            const llvm::StringMap<llvm::SmallVector<int64_t>> &shapes);

/// Returns the tensors that `selectOutputs` finds for `requested`, and drops
/// what they do not need.
mlir::LogicalResult applyOutputs(mlir::func::FuncOp entry,
                                 llvm::ArrayRef<std::string> requested);

/// For each input, what its type and the ranges in `options` allow.
mlir::FailureOr<std::vector<ShapeRange>>
findRanges(mlir::func::FuncOp entry, const ImportOptions &options);
/// Fixes the dimensions whose ranges have one size.
mlir::LogicalResult applyRanges(mlir::func::FuncOp entry,
                                const ImportOptions &options);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_PORTS_H
