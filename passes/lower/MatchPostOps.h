// Folds the scaling, bias, residual sum, clamp and rounding after a convolution
// into one formula, which rounds only once.

#ifndef QOPT_PASSES_LOWER_MATCHPOSTOPS_H
#define QOPT_PASSES_LOWER_MATCHPOSTOPS_H

#include "dialects/kernel/KernelOps.h"

#include <cmath>
#include <optional>

namespace qopt::lower {

/// `scale * (tensor - zeroPoint)`.
struct Residual {
  mlir::Value tensor;
  double scale = 1;
  int64_t zeroPoint = 0;
  bool isUnsigned = false;
};

/// `result = clamp(scales * accumulator + bias + residual, min, max) +
/// zeroPoint`, with one scale and bias per channel.
struct PostOps {
  mlir::Value result;
  llvm::SmallVector<double> scales, bias;
  std::optional<Residual> residual;
  double min = -INFINITY, max = INFINITY;
  int64_t zeroPoint = 0;
  bool isUnsigned = false;
  /// Float kernels have no scales.
  bool canScale = false;
};

PostOps getNoPostOps(mlir::Value accumulator, int64_t channels);

/// The most post-ops of `accumulator`, whose last axis, or last two if it is
/// grouped, hold `channels`. There may be none.
PostOps matchPostOps(mlir::Value accumulator, int64_t channels);

/// The post-ops of `op` and those that follow it, as far as they give floats
/// and have no clamp, so that an activation can come next. Their residual may
/// be of any type.
std::optional<PostOps> matchLinearPostOps(kernel::ConvOp op);

/// Sets the scales, the bias and the residual's factor and zero point.
void setLinearPostOps(kernel::ConvOp op, const PostOps &postOps);

/// The value of a constant scalar; an integer is read as `isUnsigned` says.
std::optional<double> getScalarConstant(mlir::Value value,
                                        bool isUnsigned = false);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_MATCHPOSTOPS_H
