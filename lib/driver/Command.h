// The context that a command works in, and its messages to the user.

#ifndef QOPT_LIB_DRIVER_COMMAND_H
#define QOPT_LIB_DRIVER_COMMAND_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace qopt {

using CommandBody =
    llvm::function_ref<mlir::LogicalResult(mlir::MLIRContext *)>;

/// A context with all that a model needs.
std::unique_ptr<mlir::MLIRContext> createContext();

/// Runs `body`, and returns its first error as one line. Each distinct warning
/// goes to `warn`.
llvm::Error collectDiagnostics(mlir::MLIRContext *context, CommandBody body,
                               llvm::function_ref<void(llvm::StringRef)> warn);

/// Makes a lack of memory inside LLVM an error, rather than an abort.
void throwWhenOutOfMemory();

/// Runs `body` in a new context, as the whole work of a process. Its warnings
/// and its first error go to standard error. Returns the exit status.
int runCommand(llvm::StringRef tool, CommandBody body);

/// Runs the passes that `build` adds, and frees the weights that they replace.
mlir::LogicalResult
transform(mlir::ModuleOp model,
          llvm::function_ref<void(mlir::OpPassManager &)> build);

/// Emits an error that concerns no op.
inline mlir::InFlightDiagnostic fail(mlir::MLIRContext *context) {
  return mlir::emitError(mlir::UnknownLoc::get(context));
}

inline mlir::LogicalResult check(mlir::MLIRContext *context,
                                 llvm::Error error) {
  if (!error)
    return mlir::success();
  return fail(context) << toString(std::move(error));
}

/// `text` with control characters escaped, so that it cannot steer a terminal.
std::string printable(llvm::StringRef text);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_COMMAND_H
