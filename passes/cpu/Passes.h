// Passes that generate kernels and loops for the CPU, and their pipeline.

#ifndef QOPT_PASSES_CPU_PASSES_H
#define QOPT_PASSES_CPU_PASSES_H

#include "passes/codegen/Passes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

/// The layers that get generated kernels.
enum class Generated : uint8_t { None, Light, Direct, Int8, All };

inline llvm::cl::ValuesClass getGeneratedValues() {
  return llvm::cl::values(
      clEnumValN(Generated::None, "none", "No layer"),
      clEnumValN(Generated::Light, "light", "Int8 layers with short filters"),
      clEnumValN(Generated::Direct, "direct",
                 "As int8, less what suits the Winograd kernel"),
      clEnumValN(Generated::Int8, "int8", "Int8 layers and products"),
      clEnumValN(Generated::All, "all", "Every layer and product"));
}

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
  /// As in qopt-plan-memory.
  bool useArena = true;
  /// Whether the shapes are open, so that some kernels must be generated.
  bool isOpen = false;
};

/// From qnn, with static shapes and explicit requantizes, to the LLVM dialect.
void buildCpuLowering(mlir::OpPassManager &pm, const CpuOptions &options);
/// Its two halves. The first leaves a list of tasks and oneDNN kernels.
void buildCpuTasks(mlir::OpPassManager &pm, const CpuOptions &options);
void buildCpuCode(mlir::OpPassManager &pm, bool useArena = true);

} // namespace qopt

#endif // QOPT_PASSES_CPU_PASSES_H
