// A linalg op as loops over strided memory, of which the last can be vectors.

#ifndef QOPT_PASSES_CPU_KERNELS_ROWOP_H
#define QOPT_PASSES_CPU_KERNELS_ROWOP_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace qopt::cpu {

/// How one operand's elements lie in its root buffer.
struct Walk {
  bool operator==(const Walk &other) const {
    return root == other.root && offset == other.offset &&
           strides == other.strides;
  }

  /// Null for a scalar.
  mlir::Value root;
  int64_t offset = 0;
  /// For each loop.
  llvm::SmallVector<int64_t> strides;
};

struct RowOp {
  /// Fails unless the body works on vectors, and only the last loop reduces.
  /// Loops of one iteration are left out.
  static std::optional<RowOp> match(mlir::linalg::LinalgOp op);

  /// Merges the loops that continue each other in every operand.
  void mergeLoops();
  /// Makes rows of one element out of all the loops.
  void addUnitLoop();
  /// Whether each operand is contiguous or constant along a row.
  bool hasContiguousRows() const;
  llvm::ArrayRef<int64_t> getRows() const {
    return llvm::ArrayRef(extents).drop_back();
  }

  mlir::linalg::LinalgOp op;
  llvm::SmallVector<int64_t> extents;
  /// The result's is last.
  llvm::SmallVector<Walk> walks;
  /// What folds each term into the result, if the last loop reduces.
  mlir::Operation *combiner = nullptr;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_ROWOP_H
