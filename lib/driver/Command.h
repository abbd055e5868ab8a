// The context that a command works in, and its messages to the user.

#ifndef QOPT_LIB_DRIVER_COMMAND_H
#define QOPT_LIB_DRIVER_COMMAND_H

#include "lib/execution/Diagnostics.h"
#include "lib/execution/Transform.h"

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

} // namespace qopt

#endif // QOPT_LIB_DRIVER_COMMAND_H
