// Writes the post-ops of a layer as an epilogue region.

#ifndef QOPT_PASSES_LOWER_EXPANDPOSTOPS_H
#define QOPT_PASSES_LOWER_EXPANDPOSTOPS_H

#include "dialects/kernel/KernelOps.h"

namespace qopt::lower {

/// Gives `op` an epilogue with the same meaning, unless it has one. It may be
/// on tensors or on buffers. Fails for an activation, which only oneDNN takes.
mlir::LogicalResult expandPostOps(kernel::LayerOpInterface op);

/// The same, and then expands the scalar ops that generators do not emit. Of
/// the kernel dialect, that leaves `lookup`, and `quantize` to bytes.
mlir::LogicalResult prepareEpilogue(kernel::LayerOpInterface op);

/// Adds `extra` to the operands of `op`, and returns its element in the
/// epilogue.
mlir::Value addExtra(kernel::LayerOpInterface op, mlir::Value extra);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_EXPANDPOSTOPS_H
