// Without VNNI, products are added in 16 bits and then widened, which costs as
// much as multiplying. Known weights tell which two steps can share that.

#ifndef QOPT_PASSES_CPU_KERNELS_PAIRING_H
#define QOPT_PASSES_CPU_KERNELS_PAIRING_H

#include "llvm/ADT/ArrayRef.h"

namespace qopt::cpu {

/// With inputs up to 255, a sum fits 16 bits while its positive weights add up
/// to no more than this, and its negative ones too.
constexpr int kMaxWeightSum = 128;

/// Reorders each panel of `weights`, whose steps read at `offsets`, so that its
/// pairs come first. Returns `Product::orders`.
std::vector<int32_t> pairSteps(llvm::MutableArrayRef<char> weights,
                               llvm::ArrayRef<int64_t> offsets,
                               size_t stepBytes);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_PAIRING_H
