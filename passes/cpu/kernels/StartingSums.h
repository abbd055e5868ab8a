// The values that a convolution's sums start from.

#ifndef QOPT_PASSES_CPU_KERNELS_STARTINGSUMS_H
#define QOPT_PASSES_CPU_KERNELS_STARTINGSUMS_H

#include "dialects/kernel/KernelOps.h"
#include "passes/cpu/kernels/Kernel.h"

namespace qopt::cpu {

/// Each filter starts at what takes the input's zero point out of its sum.
class StartingSums {
public:
  /// Lanes are numbered as if each of `groups` had `paddedFilters`.
  StartingSums(Kernel &k, kernel::ConvOp op, int64_t groups,
               int64_t paddedFilters);

  /// Vector number `vector` from `lane` on.
  mlir::Value load(Int lane, int64_t vector = 0);

private:
  Kernel &k;
  mlir::Type type;
  /// Absent if all are zero.
  std::optional<Address> table;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_STARTINGSUMS_H
