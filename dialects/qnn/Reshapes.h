// Questions about reshapes.

#ifndef QOPT_DIALECTS_QNN_RESHAPES_H
#define QOPT_DIALECTS_QNN_RESHAPES_H

#include "mlir/IR/BuiltinTypeInterfaces.h"

namespace qopt::qnn {

/// Whether the number of elements settles `shape`. Beside a size of 0, it says
/// nothing about a dynamic one.
inline bool followsFromCount(llvm::ArrayRef<int64_t> shape) {
  auto numDynamic = llvm::count(shape, mlir::ShapedType::kDynamic);
  return numDynamic == 0 || (numDynamic == 1 && !llvm::is_contained(shape, 0));
}

/// An operand of `shape` broadcasts to `from`. Gives the shape in which it does
/// the same for a reshape of that to `to`, if there is one. All are static.
std::optional<llvm::SmallVector<int64_t>>
reshapeBroadcast(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> from,
                 llvm::ArrayRef<int64_t> to);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_RESHAPES_H
