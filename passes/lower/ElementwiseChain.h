// The elementwise ops that follow a layer, as scalar code for its epilogue.

#ifndef QOPT_PASSES_LOWER_ELEMENTWISECHAIN_H
#define QOPT_PASSES_LOWER_ELEMENTWISECHAIN_H

#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace qopt::lower {

/// The one value of a constant scalar or tensor, or null.
mlir::TypedAttr findUniformValue(mlir::Value value);

/// The shape in which `operand` broadcasts to `shape`, if there is one. The
/// loops of its generic may cut the same elements into other axes than `shape`
/// does.
std::optional<Sizes> findBroadcastShape(mlir::OpOperand &operand,
                                        const Sizes &shape);

/// Generics and reshapes that compute one tensor from another of the same size,
/// each element on its own. They may read further tensors, which broadcast.
class ElementwiseChain {
public:
  explicit ElementwiseChain(mlir::Value source);

  /// The tensors at which the chain can end, as nothing else reads those before
  /// them. The nearest to the source is first.
  llvm::ArrayRef<mlir::Value> getEnds() const { return ends; }
  /// The ops up to one of those ends, in order.
  llvm::ArrayRef<mlir::Operation *> getOps(mlir::Value end) const;
  bool contains(mlir::Value tensor) const { return members.contains(tensor); }

  /// Gives the element of a further tensor, which is to be read with `shape`.
  /// That has the source's rank.
  using Reader =
      llvm::function_ref<mlir::Value(mlir::Value tensor, const Sizes &shape)>;
  /// Computes an element of `end` from the same `element` of the source. It
  /// also repeats the ops that only widen a further tensor, such as a residual.
  mlir::Value buildScalar(Builder &b, mlir::Value end, mlir::Value element,
                          Reader read) const;

private:
  mlir::Value source;
  llvm::SmallVector<mlir::Value> ends;
  llvm::SmallVector<mlir::Operation *> ops;
  /// The source and all results of the chain.
  llvm::DenseSet<mlir::Value> members;
};

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_ELEMENTWISECHAIN_H
