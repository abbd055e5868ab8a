// The vector instruction sets that kernels are generated for.

#ifndef QOPT_PASSES_CPU_ISA_H
#define QOPT_PASSES_CPU_ISA_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/bit.h"

namespace qopt::cpu {

/// How four products of bytes are added to a 32-bit lane.
enum class Dot : uint8_t {
  /// As two pairs of 16-bit values.
  Words,
  /// pmaddubsw, whose sums of two products saturate at 16 bits.
  Pairs,
  Vnni,
  /// Arm's sdot, which takes both sides as signed.
  Signed,
};

struct Isa {
  /// The most of `count` elements of `bits` that make a whole vector.
  int64_t fitRegister(int64_t count, int64_t bits) const {
    return std::min<int64_t>(llvm::bit_floor<uint64_t>(count),
                             lanes * 32 / bits);
  }

  /// As LLVM calls the feature that it needs.
  llvm::StringLiteral name;
  bool isX86;
  Dot dot;
  /// Of 32 bits.
  int64_t lanes;
  /// Those that the dot product leaves for sums and weights.
  int64_t registers;
  /// Whether the matrix unit is there beside the vectors.
  bool hasAmx = false;
  /// Whether a float product may be added without being rounded first.
  bool mayFuse = false;
};

/// Fastest first.
constexpr Isa kIsas[] = {
    {"avx512vnni", true, Dot::Vnni, 16, 31},
    {"avxvnni", true, Dot::Vnni, 8, 15},
    {"avx512bw", true, Dot::Pairs, 16, 29},
    {"avx2", true, Dot::Pairs, 8, 13},
    {"sse2", true, Dot::Words, 4, 10},
    {"dotprod", false, Dot::Signed, 4, 28},
    {"portable", false, Dot::Words, 4, 14},
};

/// Null for an unknown name.
inline const Isa *findIsa(llvm::StringRef name) {
  const Isa *isa =
      llvm::find_if(kIsas, [&](const Isa &each) { return each.name == name; });
  return isa == std::end(kIsas) ? nullptr : isa;
}

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_ISA_H
