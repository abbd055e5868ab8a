// The attributes with which qopt-open-shapes says what dynamic dimensions are.

#ifndef QOPT_DIALECTS_QNN_OPENSIZES_H
#define QOPT_DIALECTS_QNN_OPENSIZES_H

#include "dialects/qnn/Size.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Value.h"

namespace qopt::qnn {

/// The shape of an argument, or of all results of an op.
constexpr llvm::StringLiteral kSizesAttr = "qnn.sizes";
/// A slice's start on each axis, an extend's amounts, or a resize's factors.
constexpr llvm::StringLiteral kAmountsAttr = "qnn.amounts";
/// On a function: all dimensions of its inputs, and all those of its results.
constexpr llvm::StringLiteral kInputSizesAttr = "qnn.input_sizes",
                              kResultSizesAttr = "qnn.result_sizes";
/// On a function: sizes that must not be negative, and what to say if one is.
constexpr llvm::StringLiteral kConditionsAttr = "qnn.conditions",
                              kRefusalsAttr = "qnn.refusals";

/// On an argument of a stage: its dynamic dimensions may follow from values, so
/// the next run is likely to have others.
constexpr llvm::StringLiteral kFoundAttr = "kernel.found";

mlir::ArrayAttr writeSizes(mlir::MLIRContext *context,
                           llvm::ArrayRef<Size> sizes);
/// Nothing unless `list` is such a list. It may be null.
std::optional<Sizes> readSizes(mlir::Attribute list);

/// From the type if that is static, or else from `kSizesAttr`.
std::optional<Sizes> findNotedSizes(mlir::Value value);
/// Gives a tensor the type and the attribute for this shape.
void noteSizes(mlir::Value tensor, const Sizes &sizes);

/// The bound on the open length of a `qnn.cum_sum`.
constexpr int64_t kMaxOpenScan = 4096;

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_OPENSIZES_H
