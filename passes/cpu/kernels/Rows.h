// Vector code for linalg ops that walk the same rows.

#ifndef QOPT_PASSES_CPU_KERNELS_ROWS_H
#define QOPT_PASSES_CPU_KERNELS_ROWS_H

#include "passes/cpu/kernels/Kernel.h"
#include "passes/cpu/kernels/RowOp.h"

namespace qopt::cpu {

/// Puts a task before the last of `ops`, which runs them all on each row in
/// turn. No other op uses `locals`, so these need room for one row only.
void generateRows(TaskSet &tasks, const Isa &isa, llvm::ArrayRef<RowOp> ops,
                  llvm::ArrayRef<mlir::Value> locals);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_ROWS_H
