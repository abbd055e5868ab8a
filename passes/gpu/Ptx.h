// From NVVM to PTX, with LLVM alone.

#ifndef QOPT_PASSES_GPU_PTX_H
#define QOPT_PASSES_GPU_PTX_H

#include "passes/gpu/Architecture.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace qopt::simt {

void registerPtxTranslations(mlir::DialectRegistry &registry);

/// Upstream's serializer would fail wherever CUDA_HOME names no whole toolkit.
mlir::FailureOr<std::string> translateToPtx(mlir::gpu::GPUModuleOp kernels,
                                            const Architecture &architecture);

/// Whether LLVM has no PTX for an op of its dialect, and would abort.
bool lacksPtx(mlir::Operation *op);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_PTX_H
