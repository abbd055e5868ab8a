// The few operations that each instruction set does in its own way.

#ifndef QOPT_PASSES_CPU_KERNELS_INSTRUCTIONS_H
#define QOPT_PASSES_CPU_KERNELS_INSTRUCTIONS_H

#include "passes/cpu/kernels/Kernel.h"

#include <array>

namespace qopt::cpu {

/// Repeats 32 bits in every lane.
mlir::Value broadcastLane(Kernel &k, mlir::Value lane);

/// Element `i` of each of up to four `rows` goes to lane `i`, which has room
/// for `count`. The rest of a lane is arbitrary.
mlir::Value gatherLanes(Kernel &k, llvm::ArrayRef<mlir::Value> rows,
                        int64_t count);

/// Adds each lane's products to `sums`: one of floats, two of 16-bit values, or
/// four of unsigned by signed bytes. It reads those unsigned bytes
/// `getInputShift` lower.
mlir::Value multiplyAdd(Kernel &k, mlir::Value sums, mlir::Value inputs,
                        mlir::Value weights);
/// The first half of that with `Dot::Pairs`: 16-bit sums of two products.
mlir::Value multiplyPairs(Kernel &k, mlir::Value inputs, mlir::Value weights);
/// The second half.
mlir::Value addPairs(Kernel &k, mlir::Value sums, mlir::Value pairs);
/// The even bytes, and then the odd ones, each widened where it lies.
std::array<mlir::Value, 2> splitIntoWords(Kernel &k, mlir::Value bytes,
                                          bool isSigned);
inline int32_t getInputShift(const Isa &isa) {
  return isa.dot == Dot::Signed ? 128 : 0;
}

/// The results of a scalar op, or of a constant, on vectors of `width`.
Values vectorize(Kernel &k, mlir::Operation *scalar, mlir::ValueRange operands,
                 int64_t width);

/// One or two vectors of 32-bit integers, which must fit 16 bits, as one
/// vector.
mlir::Value narrowToWords(Kernel &k, llvm::ArrayRef<mlir::Value> integers);

/// To the nearest 32-bit integers, ties to even. They must fit.
mlir::Value roundToIntegers(Kernel &k, mlir::Value reals);

/// Saturates up to four vectors of 32-bit integers into one of bytes.
mlir::Value saturateToBytes(Kernel &k, llvm::ArrayRef<mlir::Value> integers,
                            bool isUnsigned);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_INSTRUCTIONS_H
