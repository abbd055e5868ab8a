// Follows the small tensors from which exporters compute shapes, as formulas.

#ifndef QOPT_PASSES_LOWER_SIZEENTRIES_H
#define QOPT_PASSES_LOWER_SIZEENTRIES_H

#include "dialects/qnn/QnnOps.h"
#include "passes/lower/Assumptions.h"

namespace qopt::lower {

using SizeMap = llvm::DenseMap<mlir::Value, Sizes>;

/// Larger numbers, such as the end of a slice, only stand for "no limit".
constexpr int64_t kLargestSize = int64_t{1} << 31;

class SizeEntries {
public:
  /// Without `assumptions`, an entry that depends on a choice is unknown.
  SizeEntries(const SizeMap &shapes, Assumptions *assumptions)
      : shapes(shapes), assumptions(assumptions) {}

  /// In row-major order, if `value` is small and all are whole numbers that
  /// follow from shapes.
  std::optional<Sizes> find(mlir::Value value);

private:
  using Entry = std::optional<Size>;
  using Entries = llvm::SmallVector<Entry>;

  std::optional<qnn::Shape> findSmallShape(mlir::Value value) const;
  Entries evaluate(mlir::Value value);
  Entries compute(mlir::Operation *op);
  Entries rearrange(mlir::Value result, mlir::Value input,
                    llvm::function_ref<void(qnn::Shape &)> toSource);
  Entries broadcast(mlir::Value result, mlir::Value input);
  Entries gather(qnn::GatherOp op);
  Entries combine(mlir::Operation *op);
  Entry combine(mlir::Operation *op, const Size &a, const Size &b);
  std::optional<bool> isAtLeast(const Size &a, const Size &b);

  const SizeMap &shapes;
  Assumptions *assumptions;
  llvm::DenseMap<mlir::Value, Entries> cache;
  int depth = 0;
};

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_SIZEENTRIES_H
