// Vector code for linalg ops that go through the same rows.

#ifndef QOPT_PASSES_CPU_KERNELS_ROWS_H
#define QOPT_PASSES_CPU_KERNELS_ROWS_H

#include "passes/codegen/RowGroup.h"
#include "passes/cpu/kernels/Kernel.h"

namespace qopt::cpu {

/// Puts a task before the group's last op, which runs them all on each row in
/// turn. Each operand must be contiguous or constant along a row.
void generateRows(TaskSet &tasks, const Isa &isa, const RowGroup &group);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_ROWS_H
