// Applies --shape and --outputs to a model in MLIR.

#ifndef QOPT_LIB_DRIVER_PORTS_H
#define QOPT_LIB_DRIVER_PORTS_H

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

} // namespace qopt

#endif // QOPT_LIB_DRIVER_PORTS_H
