// Takes the model out of a module that another MLIR frontend wrote.

#ifndef QOPT_LIB_EXECUTION_LINALGMODEL_H
#define QOPT_LIB_EXECUTION_LINALGMODEL_H

#include "mlir/IR/BuiltinOps.h"

namespace qopt {

/// The dialects that such modules are written in.
void registerLinalgDialects(mlir::DialectRegistry &registry);

/// If `module` has linalg ops, leaves only the one function that has layers,
/// raised to qnn.
mlir::LogicalResult raiseLinalgModel(mlir::ModuleOp module);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_LINALGMODEL_H
