// Moves the range of a tensor's outlier channels into the weights that read it.

#ifndef QOPT_PASSES_QUANTIZE_EQUALIZE_H
#define QOPT_PASSES_QUANTIZE_EQUALIZE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qopt {

/// Transformers have a few channels that are tens of times larger than the
/// rest, and would set the scale of all. Where a float tensor with
/// `qnn.channels` enters dense layers, this divides such channels by a factor
/// and multiplies their weights by it, if that lowers the rounding noise.
void equalizeChannels(mlir::func::FuncOp function);

/// Gives each group of a convolution's input a scale of its own, in the same
/// way, where the recipe's granularity asks for it.
void scaleGroups(mlir::func::FuncOp function);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_EQUALIZE_H
