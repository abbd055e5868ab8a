// What the kernels for kernel.conv share.

#ifndef QOPT_PASSES_GPU_CONVPARTS_H
#define QOPT_PASSES_GPU_CONVPARTS_H

#include "dialects/kernel/KernelOps.h"
#include "passes/gpu/TiledProduct.h"

namespace qopt::simt {

struct ConvSizes {
  explicit ConvSizes(kernel::ConvOp op);

  bool isDepthwise() const { return groups > 1 && channels * filters == 1; }

  int64_t groups, pixels, taps;
  /// Of each group.
  int64_t channels, filters;
};

/// The part of the input that one pixel of the result reads.
class Window {
public:
  Window(Kernel &k, kernel::ConvOp op, Int pixel);

  struct Tap {
    /// Of its first channel.
    Int offset;
    /// False in the padding; null if there is none.
    mlir::Value isInside;
  };
  Tap locate(Int tap) const;

private:
  struct Axis {
    Int start;
    int64_t taps, dilation, size, stride;
    bool isPadded;
  };

  Kernel *k;
  /// Innermost first.
  llvm::SmallVector<Axis, 3> axes;
  Int origin;
};

/// Turns sums into results, and stores them.
class ConvEpilogue {
public:
  /// `corrections` is added to the integer sums of each channel.
  ConvEpilogue(Kernel &k, kernel::ConvOp op, std::vector<int32_t> corrections);

  /// The rows of `runs` are pixels.
  void write(Int channel, llvm::ArrayRef<Run> runs);

private:
  /// A value for each channel: one scalar, or a table.
  template <typename T>
  mlir::Value addParameter(llvm::ArrayRef<T> values);
  Values loadParameter(mlir::Value parameter, Int channel, int64_t count);
  mlir::Value addResidual(mlir::Value y, mlir::Value stored);
  mlir::Value convertResult(mlir::Value y);

  Kernel &k;
  kernel::ConvOp op;
  mlir::Value output, corrections;
  /// Null where the sums are the results.
  mlir::Value scales, bias;
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_CONVPARTS_H
