// Starts a layer's sums, and turns them into its results.

#ifndef QOPT_PASSES_CPU_KERNELS_RESULTS_H
#define QOPT_PASSES_CPU_KERNELS_RESULTS_H

#include "dialects/kernel/KernelOps.h"
#include "passes/cpu/kernels/Kernel.h"

namespace qopt::cpu {

/// As many pack into one vector of bytes.
constexpr int64_t kMaxRowVectors = 4;

/// Rows of vectors of sums.
using Sums = llvm::SmallVector<Values>;

/// Where such rows go.
struct Destination {
  Address first;
  int64_t rowStride, columns;
};

/// Stores 32-bit values as they are.
void storeSums(Kernel &k, const Sums &sums, Destination to);

/// The epilogue of a kernel.conv.
class Results {
public:
  /// Lanes are numbered as if each of `groups` had `paddedFilters`.
  Results(Kernel &k, kernel::ConvOp op, int64_t groups, int64_t paddedFilters);

  /// What takes the input's zero point out of the vector that starts at `lane`.
  mlir::Value start(Address lane);
  void finish(Sums sums, Address lane, Destination to);
  Address findLane(Int lane) const { return table + lane; }

private:
  mlir::Value addResidual(mlir::Value y, Address from, int64_t count);
  mlir::Value clamp(mlir::Value y);
  void storeBytes(const Sums &integers, Destination to);

  Kernel &k;
  kernel::ConvOp op;
  mlir::Type type;
  /// The starts of all lanes, then their scales, then their biases.
  Address table;
  int64_t numLanes, inputOffset;
  bool returnsSums;
  /// With the result's zero point.
  float min, max;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_RESULTS_H
