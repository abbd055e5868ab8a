// Reads and writes models, and the other files that the tools produce.

#ifndef QOPT_LIB_DRIVER_MODELFILE_H
#define QOPT_LIB_DRIVER_MODELFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace qopt {

using InputShapes = llvm::StringMap<llvm::SmallVector<int64_t>>;

/// Reads .onnx, .mlir or .mlirbc, and gives the named inputs their `shapes`.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(llvm::StringRef path,
                                            mlir::MLIRContext *context,
                                            const InputShapes &shapes = {});

/// Writes text or bytecode, as the extension of `path` says.
mlir::LogicalResult saveModel(mlir::ModuleOp model, llvm::StringRef path);

/// Checks, before the work starts, that `path` can be written and is none of
/// `others`. An empty path is not written, and passes.
mlir::LogicalResult checkOutputPath(mlir::MLIRContext *context,
                                    llvm::StringRef path,
                                    llvm::ArrayRef<llvm::StringRef> extensions,
                                    llvm::ArrayRef<llvm::StringRef> others);

/// Replaces `path` only once `write` has finished.
mlir::LogicalResult
writeFile(mlir::MLIRContext *context, llvm::StringRef path,
          llvm::function_ref<void(llvm::raw_ostream &)> write);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_MODELFILE_H
