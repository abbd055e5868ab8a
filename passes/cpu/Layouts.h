// Moves a buffer into a part of a larger one.

#ifndef QOPT_PASSES_CPU_LAYOUTS_H
#define QOPT_PASSES_CPU_LAYOUTS_H

#include "dialects/kernel/Sizes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace qopt::cpu {

/// Whether all users of `buffer` would take a view with contiguous rows.
bool takesAnyLayout(mlir::Value buffer);

/// Erases `buffer`, which must take any layout.
void replaceWithView(mlir::memref::AllocOp buffer, mlir::Value view);

/// The operands through which ops, other than views, use `buffer`.
llvm::SmallVector<mlir::OpOperand *> findAccesses(mlir::Value buffer);

mlir::Value buildView(mlir::ImplicitLocOpBuilder &b, mlir::Value buffer,
                      const Sizes &offsets, const Sizes &shape);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_LAYOUTS_H
