// Turns kernel ops into calls to the CPU runtime.

#ifndef QOPT_PASSES_CODEGEN_RUNTIMECALLS_H
#define QOPT_PASSES_CODEGEN_RUNTIMECALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qopt {

/// Gives `entry`, whose last argument is its arena, a context argument, a load
/// function and an arena size. The IR is valid again once the tasks that it
/// launches have been converted to LLVM functions.
mlir::LogicalResult emitRuntimeCalls(mlir::func::FuncOp entry,
                                     mlir::SymbolTable &symbols);

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_RUNTIMECALLS_H
