// Questions about reshapes.

#ifndef QOPT_DIALECTS_QNN_RESHAPES_H
#define QOPT_DIALECTS_QNN_RESHAPES_H

#include "dialects/qnn/Size.h"

#include "mlir/IR/BuiltinTypeInterfaces.h"

namespace qopt::qnn {

/// Whether the number of elements settles `shape`. Beside a size of 0, it says
/// nothing about a dynamic one.
inline bool followsFromCount(llvm::ArrayRef<int64_t> shape) {
  auto numDynamic = llvm::count(shape, mlir::ShapedType::kDynamic);
  return numDynamic == 0 || (numDynamic == 1 && !llvm::is_contained(shape, 0));
}

/// An operand of `shape` broadcasts to `from`. Gives the shape in which it does
/// the same for a reshape of that to `to`, if there is one.
std::optional<Sizes> reshapeBroadcast(llvm::ArrayRef<Size> shape,
                                      llvm::ArrayRef<Size> from,
                                      llvm::ArrayRef<Size> to);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_RESHAPES_H
