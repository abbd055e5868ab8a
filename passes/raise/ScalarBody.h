// Computes the scalars of a linalg op's body for all iterations at once.

#ifndef QOPT_PASSES_RAISE_SCALARBODY_H
#define QOPT_PASSES_RAISE_SCALARBODY_H

#include "passes/raise/Raising.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallBitVector.h"

namespace qopt::raising {

class ScalarBody {
public:
  /// Each tensor that it builds has the axes of `order`, which lists every
  /// loop, or has rank 0. An axis has size 1 where nothing varies along it.
  ScalarBody(mlir::linalg::LinalgOp op, Loops order);

  /// Prepares to build `scalar`, and changes no IR. Returns why it cannot be
  /// built, or nothing.
  std::string plan(mlir::Value scalar);
  /// Whether the plan has a lookup, which checks its own indices.
  bool hasLookup() const { return foundLookup; }
  mlir::Value build(Builder &b, mlir::Value scalar);

private:
  struct Scalar {
    /// The loops that it may vary with.
    llvm::SmallBitVector loops;
    /// Whether it follows from constants and the loops' indices alone.
    bool isKnown = false;
  };
  struct Step {
    llvm::SmallVector<mlir::Value, 3> operands;
    ScalarRule rule;
  };

  void classify();
  Scalar getScalar(mlir::Value value) const;
  std::string planStep(mlir::Value scalar, Step &step);
  std::string planOperand(mlir::BlockArgument argument, Step &step);
  std::string planLookup(mlir::tensor::ExtractOp extract, Step &step);
  /// Those of more than one iteration that `scalar` varies with, in order.
  Loops getLongLoops(mlir::Value scalar) const;
  /// The values of a known index, if one loop gives them and all are in range.
  std::optional<llvm::SmallVector<int64_t>> listIndices(mlir::Value index,
                                                        int64_t size) const;
  /// Null if an op on the way does not fold.
  mlir::ElementsAttr tabulate(mlir::Value scalar) const;

  mlir::linalg::LinalgOp op;
  Loops order;
  llvm::SmallVector<int64_t> loopSizes;
  llvm::DenseMap<mlir::Value, Scalar> scalars;
  llvm::DenseMap<mlir::Value, Step> steps;
  llvm::DenseMap<mlir::Value, mlir::Value> tensors;
  bool foundLookup = false;
};

} // namespace qopt::raising

#endif // QOPT_PASSES_RAISE_SCALARBODY_H
