// The GPUs that qopt compiles for.

#ifndef QOPT_PASSES_GPU_ARCHITECTURE_H
#define QOPT_PASSES_GPU_ARCHITECTURE_H

#include "llvm/ADT/StringRef.h"

namespace qopt::simt {

struct Architecture {
  llvm::StringLiteral name, example;
  /// The compute capability, times ten.
  int capability;
  /// Those of `example`. They guide the choice of tiles, and limit nothing.
  int multiprocessors, sharedKib;
  /// Whether it has wgmma. No GPU of another capability runs such code.
  bool hasWarpgroups = false;

  /// Whether a kernel can start before the one before it ends.
  bool overlapsLaunches() const { return capability >= 90; }
};

/// Oldest first.
inline constexpr Architecture kArchitectures[] = {
    {"sm_80", "A100", 80, 108, 164},
    {"sm_86", "A10", 86, 72, 100},
    {"sm_87", "Jetson Orin", 87, 8, 164},
    {"sm_89", "L40", 89, 142, 100},
    {"sm_90", "H100", 90, 132, 228},
    {"sm_90a", "H100, with wgmma and TMA; no later GPU runs it", 90, 132, 228,
     true},
    {"sm_100", "B200", 100, 148, 228},
    {"sm_120", "RTX 5090", 120, 170, 100},
};

inline const Architecture *findArchitecture(llvm::StringRef name) {
  for (const Architecture &architecture : kArchitectures)
    if (architecture.name == name)
      return &architecture;
  return nullptr;
}

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_ARCHITECTURE_H
