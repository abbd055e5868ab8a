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

  Size extent, inputStride, outputStride;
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

  Size countLines() const;
  /// The offsets in the input and in the output.
  std::pair<Int, Int> locate(Int line, Int position) const;

  /// Innermost first.
  llvm::SmallVector<Axis> outer;
  Axis along;
};

/// The offset in the input of each tap, in the order of the weights.
Sizes findTapOffsets(kernel::ConvOp op);

/// Writes offsets within a window as numbers, so that they fit a constant
/// table. Each axis whose stride is open has some high bits for its index.
class WindowCode {
public:
  WindowCode() = default;
  explicit WindowCode(kernel::ConvOp op);

  bool isPlain() const { return fields.empty(); }
  /// Also for a tap's code plus an offset among its channels.
  Int decode(Int code) const;

  /// The code of each tap.
  llvm::SmallVector<int64_t> taps = {0};

private:
  /// Each has the code of one tap along an axis, and the offset of that.
  llvm::SmallVector<std::pair<int64_t, Size>> fields;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_PIXELS_H
