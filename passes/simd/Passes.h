// Passes that generate vector kernels for the CPU.

#ifndef QOPT_PASSES_SIMD_PASSES_H
#define QOPT_PASSES_SIMD_PASSES_H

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
#include "passes/simd/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/simd/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_SIMD_PASSES_H
