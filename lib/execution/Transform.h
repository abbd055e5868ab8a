// Runs a pipeline on a model in place.

#ifndef QOPT_LIB_EXECUTION_TRANSFORM_H
#define QOPT_LIB_EXECUTION_TRANSFORM_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace qopt {

/// Runs the passes that `build` adds, and frees the weights that they replace.
mlir::LogicalResult
transform(mlir::ModuleOp model,
          llvm::function_ref<void(mlir::OpPassManager &)> build);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_TRANSFORM_H
