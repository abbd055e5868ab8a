// Finds a decoder's key/value cache.

#ifndef QOPT_DIALECTS_QNN_CACHES_H
#define QOPT_DIALECTS_QNN_CACHES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qopt::qnn {

/// A named argument that a result appends to, along a dynamic axis.
struct Cache {
  mlir::BlockArgument past;
  unsigned result;
  int64_t axis;
};

llvm::SmallVector<Cache> findCaches(mlir::func::FuncOp function);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_CACHES_H
