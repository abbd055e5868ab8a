// The constants that lowering makes, such as packed weights.

#ifndef QOPT_LIB_EXECUTION_OWNCONSTANTS_H
#define QOPT_LIB_EXECUTION_OWNCONSTANTS_H

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace qopt {

/// Moves the blobs that `lowered` has and `source` lacks out of the context,
/// which would keep them for as long as it lives. They go into one block, in
/// the order of their use, which must outlive `lowered` and its code.
std::shared_ptr<void> takeNewConstants(mlir::ModuleOp lowered,
                                       mlir::ModuleOp source);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_OWNCONSTANTS_H
