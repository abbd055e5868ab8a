// The work of qopt-compile: a model becomes a shared library and a C header.

#ifndef QOPT_LIB_DRIVER_COMPILELIBRARY_H
#define QOPT_LIB_DRIVER_COMPILELIBRARY_H

#include "lib/driver/CommandFiles.h"
#include "lib/driver/Settings.h"

namespace qopt {

struct CompiledLibrary {
  std::string headerPath, cpu, features;
  uint64_t bytes;
};

/// Writes `path` and, beside it, the header, and commits `files`. Rewrites
/// `model` and frees the weights that this replaces, so no other IR may share
/// the context.
mlir::FailureOr<CompiledLibrary> compileLibrary(mlir::ModuleOp model,
                                                llvm::StringRef path,
                                                const Settings &settings,
                                                CommandFiles &files);

/// Writes only the GPU's kernels, to read or to assemble. Rewrites `model` too.
mlir::LogicalResult compilePtx(mlir::ModuleOp model, llvm::StringRef path,
                               const Settings &settings, CommandFiles &files);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_COMPILELIBRARY_H
