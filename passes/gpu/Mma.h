// One warp's instructions for the tensor cores.

#ifndef QOPT_PASSES_GPU_MMA_H
#define QOPT_PASSES_GPU_MMA_H

#include "passes/gpu/Kernel.h"

namespace qopt::simt {

/// The shape of one mma.sync, whose depth is `kMmaBytes`.
constexpr int64_t kMmaRows = 16, kMmaColumns = 8;
/// The 32-bit registers of its fragments, in each thread.
constexpr int64_t kLhsRegisters = 4, kRhsRegisters = 2, kSumRegisters = 4;
/// Neighbouring threads that share a row of a fragment.
constexpr int64_t kQuad = 4;

/// Bytes are unsigned on the left, signed on the right, and have 32-bit sums.
/// The others have float sums.
enum class Factors : uint8_t { Bytes, Halves, Tf32 };

/// Adds to `sums`. It reads the first fragment of `lhs` and of `rhs`, which
/// hold 32-bit integers.
void multiplyFragments(Kernel &k, Factors factors,
                       llvm::ArrayRef<mlir::Value> lhs,
                       llvm::ArrayRef<mlir::Value> rhs,
                       llvm::MutableArrayRef<mlir::Value> sums);

/// Four words, from the rows of 16 bytes that the lanes point at with `index`.
Values loadMatrices(Kernel &k, mlir::Value shared, mlir::Value index);

/// The bits of a float, rounded to the 11 that tensor cores read.
mlir::Value roundToTf32(Kernel &k, mlir::Value real);
float roundToTf32(float real);

/// The column to keep in `row` of the right side. A thread gets two of every
/// eight rows. In this order they are runs of `run` neighbours, which it can
/// store with no exchange among threads.
template <typename Number>
Number findColumn(Number row, int64_t run) {
  Number index = row / kMmaColumns * 2 + row % 2;
  return index / run * (kQuad * run) + row / 2 % kQuad * run + index % run;
}

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_MMA_H
