// Passes from linalg and kernels on tensors down to the LLVM dialect.

#ifndef QOPT_PASSES_CPU_PASSES_H
#define QOPT_PASSES_CPU_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/cpu/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/cpu/Passes.h.inc"

struct CpuOptions {
  /// Whether contractions go to oneDNN, or stay generated loops.
  bool useKernels = true;
  /// With neither this nor kernels, the result calls no runtime.
  bool useThreads = true;
};

/// From qnn, with static shapes and explicit requantizes, to the LLVM dialect.
void buildCpuLowering(mlir::OpPassManager &pm, const CpuOptions &options);

} // namespace qopt

#endif // QOPT_PASSES_CPU_PASSES_H
