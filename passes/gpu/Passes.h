// Passes from linalg and kernels down to NVVM and PTX.

#ifndef QOPT_PASSES_GPU_PASSES_H
#define QOPT_PASSES_GPU_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/gpu/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/gpu/Passes.h.inc"

/// From qnn, with static shapes and explicit requantizes, to NVVM kernels and a
/// function that launches them.
void buildGpuLowering(mlir::OpPassManager &pm,
                      const GenerateGpuKernelsPassOptions &options);
/// Its first part, which ends with linalg and fused layers on tensors. Every
/// target can go on from there.
void buildGpuLayers(mlir::OpPassManager &pm);

} // namespace qopt

#endif // QOPT_PASSES_GPU_PASSES_H
