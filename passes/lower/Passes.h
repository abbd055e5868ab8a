// Passes from qnn down to fused linalg and kernels, for any target.

#ifndef QOPT_PASSES_LOWER_PASSES_H
#define QOPT_PASSES_LOWER_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/lower/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/lower/Passes.h.inc"

/// Parses "1x?x3" or "scalar".
std::optional<llvm::SmallVector<int64_t>> parseShape(llvm::StringRef text);

/// The work of qopt-specialize-shapes, with one shape per argument.
mlir::LogicalResult
specializeShapes(mlir::func::FuncOp function,
                 llvm::ArrayRef<llvm::SmallVector<int64_t>> shapes);

} // namespace qopt

#endif // QOPT_PASSES_LOWER_PASSES_H
