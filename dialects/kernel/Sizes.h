// Reads the sizes of tensors and buffers, open or not, from the ops that make
// them, and builds such ops.

#ifndef QOPT_DIALECTS_KERNEL_SIZES_H
#define QOPT_DIALECTS_KERNEL_SIZES_H

#include "dialects/qnn/Size.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace qopt::kernel {

/// Nothing for a dynamic dimension that has no formula.
std::optional<Sizes> findSizes(mlir::Value shaped);
std::optional<Size> findSize(mlir::OpFoldResult index);
std::optional<Sizes> findSizes(llvm::ArrayRef<mlir::OpFoldResult> indices);
/// Whether all the tensors and buffers of `op` have sizes.
bool hasSizes(mlir::Operation *op);

/// For a value that has them.
Sizes getSizes(mlir::Value shaped);
inline Size getCount(mlir::Value shaped) {
  return multiplyAll(getSizes(shaped));
}
Size getBytes(mlir::Value shaped);
/// Whether it never has any elements.
bool isEmpty(mlir::Value shaped);
/// The bounds of the loops of a linalg op.
Sizes getLoopSizes(mlir::Operation *op);

/// An open size goes to the start of the function.
mlir::Value buildSize(mlir::ImplicitLocOpBuilder &b, const Size &size);
llvm::SmallVector<mlir::OpFoldResult> buildSizes(mlir::ImplicitLocOpBuilder &b,
                                                 llvm::ArrayRef<Size> sizes);
/// Only those that are open, as ops that allocate take them.
llvm::SmallVector<mlir::Value> buildOpenSizes(mlir::ImplicitLocOpBuilder &b,
                                              llvm::ArrayRef<Size> sizes);

mlir::Value buildBuffer(mlir::ImplicitLocOpBuilder &b, const Sizes &shape,
                        mlir::Type element);
/// Views a row-major buffer in another shape.
mlir::Value viewAs(mlir::ImplicitLocOpBuilder &b, mlir::Value buffer,
                   const Sizes &shape);

/// A `dim` op counts as a use of its tensor, and so stands in the way of
/// fusion. These replace it by its size.
void populateDimPatterns(mlir::RewritePatternSet &patterns);
void replaceDims(mlir::Operation *root);

} // namespace qopt::kernel

#endif // QOPT_DIALECTS_KERNEL_SIZES_H
