// What the kernels for kernel.conv share.

#ifndef QOPT_PASSES_GPU_CONVPARTS_H
#define QOPT_PASSES_GPU_CONVPARTS_H

#include "dialects/kernel/KernelOps.h"
#include "passes/gpu/Kernel.h"

namespace qopt::simt {

struct ConvSizes {
  explicit ConvSizes(kernel::ConvOp op);

  bool isDepthwise() const { return groups > 1 && channels * filters == 1; }
  /// Small float layers get plain multiply-adds instead.
  bool usesTensorCores() const {
    constexpr int64_t kMinFloatGroup = 64;
    bool isSmall = isShallow(taps * channels) ||
                   (groups > 1 && channels * filters < kMinFloatGroup);
    return !isDepthwise() && !(elementBytes > 1 && isSmall);
  }
  bool isAligned() const { return channels * elementBytes % kVectorBytes == 0; }

  Size pixels;
  int64_t groups, taps;
  /// Of each group.
  int64_t channels, filters;
  /// Of the input and the weights.
  int64_t elementBytes;
};

/// An implicit product: its rows are the result's pixels, and its depth runs
/// through each window.
Product getProduct(kernel::ConvOp op);

/// The bytes of the weights, with floats rounded to tf32.
std::vector<int8_t> readWeights(kernel::ConvOp op);
/// A constant of the weights' type.
mlir::Value addWeights(Kernel &k, kernel::ConvOp op,
                       llvm::ArrayRef<int8_t> bytes);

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
    int64_t taps, dilation;
    Size size, stride;
    bool isPadded;
  };

  Kernel *k;
  /// Innermost first.
  llvm::SmallVector<Axis, 3> axes;
  Int origin;
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_CONVPARTS_H
