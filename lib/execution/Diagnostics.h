// Errors that concern no op, and text that is safe to print.

#ifndef QOPT_LIB_EXECUTION_DIAGNOSTICS_H
#define QOPT_LIB_EXECUTION_DIAGNOSTICS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"

namespace qopt {

/// Emits an error that concerns no op.
inline mlir::InFlightDiagnostic fail(mlir::MLIRContext *context) {
  return mlir::emitError(mlir::UnknownLoc::get(context));
}

/// Emits `error`, if it is one.
inline mlir::LogicalResult check(mlir::MLIRContext *context,
                                 llvm::Error error) {
  if (!error)
    return mlir::success();
  return fail(context) << toString(std::move(error));
}

/// `text` with control characters escaped, so that it cannot steer a terminal.
std::string printable(llvm::StringRef text);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_DIAGNOSTICS_H
