// The positions of a layer's results, and the inputs that each reads.

#ifndef QOPT_PASSES_CPU_KERNELS_PIXELS_H
#define QOPT_PASSES_CPU_KERNELS_PIXELS_H

#include "dialects/kernel/KernelOps.h"
#include "passes/codegen/Int.h"

namespace qopt::cpu {

/// The strides are in elements.
struct Axis {
  /// Whether it starts where `inner` ends, in both buffers.
  bool continues(const Axis &inner) const {
    return inputStride == inner.extent * inner.inputStride &&
           outputStride == inner.extent * inner.outputStride;
  }

  int64_t extent, inputStride, outputStride;
};

/// Lines of evenly spaced pixels.
struct Pixels {
  /// `steps` are a convolution's strides, or empty. With `mergesLines`, lines
  /// that continue each other in both buffers are one.
  static Pixels of(mlir::Value source, mlir::Value target,
                   llvm::ArrayRef<int64_t> steps, bool mergesLines);
  /// Of a convolution without padding.
  static Pixels of(kernel::ConvOp op, bool mergesLines) {
    return of(op.getInput(), op.getInit(), op.getStrides(), mergesLines);
  }

  int64_t countLines() const;
  /// The offsets in the input and in the output.
  std::pair<Int, Int> locate(Int line, Int position) const;

  /// Innermost first.
  llvm::SmallVector<Axis> outer;
  Axis along;
};

/// The offset in the input of each tap, in the order of the weights.
llvm::SmallVector<int64_t> findTapOffsets(kernel::ConvOp op);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_PIXELS_H
