// The asynchronous instructions of sm_90a: TMA, mbarriers and wgmma.

#ifndef QOPT_PASSES_GPU_WARPGROUPS_H
#define QOPT_PASSES_GPU_WARPGROUPS_H

#include "passes/gpu/Kernel.h"

namespace qopt::simt {

/// `bytes` further than an LLVM pointer.
mlir::Value advance(Kernel &k, mlir::Value pointer, Int bytes);

/// Where byte `offset` of a tile lies in shared memory, if its rows have
/// `rowBytes`: 32, 64 or 128.
int64_t swizzle(int64_t offset, int64_t rowBytes);

/// An array of mbarriers. Each passes through phases of alternating parity.
class Barriers {
public:
  /// A phase ends after `arrivals`, and the bytes that they announced.
  Barriers(Kernel &k, int64_t count, int64_t arrivals);

  mlir::Value get(Int index) const;
  void arrive(Int index) const;
  void announce(Int index, int64_t bytes) const;
  void await(Int index, Int parity) const;

private:
  Kernel &k;
  mlir::Value first;
};

/// Makes new barriers usable by TMA and by the whole block.
void publishBarriers(Kernel &k);

/// These end on `barrier`. `shifts` are for a map of windows.
void copyBytes(Kernel &k, mlir::Value to, mlir::Value from, int64_t bytes,
               mlir::Value barrier);
void copyBox(Kernel &k, mlir::Value to, mlir::Value map,
             llvm::ArrayRef<Int> position, llvm::ArrayRef<Int> shifts,
             mlir::Value barrier);
/// Into the L2 cache.
void prefetchBytes(Kernel &k, mlir::Value from, Int bytes);

/// Starts to add the product of two swizzled tiles to `sums`: `lhs` has 64 rows
/// for each `columns / 2` sums.
void startProduct(Kernel &k, mlir::Value lhs, mlir::Value rhs, int64_t columns,
                  int64_t rowBytes, llvm::MutableArrayRef<mlir::Value> sums);
/// Waits for all but the last product that was started.
void awaitEarlierProducts(Kernel &k);
/// Waits for all, and gives the sums that are then safe to read.
Values finishProducts(Kernel &k, const Values &sums);
/// The same values, which LLVM can no longer move to another place.
Values pin(Kernel &k, const Values &values);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_WARPGROUPS_H
