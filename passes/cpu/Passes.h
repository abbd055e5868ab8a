// Passes from linalg and kernels on tensors down to the LLVM dialect.

#ifndef QOPT_PASSES_CPU_PASSES_H
#define QOPT_PASSES_CPU_PASSES_H

#include "passes/simd/Passes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/cpu/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/cpu/Passes.h.inc"

struct CpuOptions {
  /// Whether contractions become kernels, or stay plain loops.
  bool useKernels = true;
  /// With neither this nor kernels, the result calls no runtime.
  bool useThreads = true;
  /// oneDNN gets the other kernels.
  Generated generated = Generated::None;
  GenerateCpuKernelsPassOptions vectors = {};
};

/// From qnn, with static shapes and explicit requantizes, to the LLVM dialect.
void buildCpuLowering(mlir::OpPassManager &pm, const CpuOptions &options);
/// Its two halves. The first leaves a list of tasks and oneDNN kernels.
void buildCpuTasks(mlir::OpPassManager &pm, const CpuOptions &options);
void buildCpuCode(mlir::OpPassManager &pm);

} // namespace qopt

#endif // QOPT_PASSES_CPU_PASSES_H
