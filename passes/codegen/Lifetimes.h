// When a function's temporary buffers are in use.

#ifndef QOPT_PASSES_CODEGEN_LIFETIMES_H
#define QOPT_PASSES_CODEGEN_LIFETIMES_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace qopt {

/// Goes through `body` in order. It calls `start` before the first op that
/// reads or writes an allocation, and `end` after the last.
void walkLifetimes(mlir::Block &body,
                   llvm::function_ref<void(mlir::memref::AllocOp)> start,
                   llvm::function_ref<void(mlir::memref::AllocOp)> end);

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_LIFETIMES_H
