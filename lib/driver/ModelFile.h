// Reads and writes models, and the other files that the tools produce.

#ifndef QOPT_LIB_DRIVER_MODELFILE_H
#define QOPT_LIB_DRIVER_MODELFILE_H

#include "lib/onnx/Import.h"

#include "llvm/Support/MemoryBuffer.h"

namespace qopt {

/// Reads .onnx, .mlir or .mlirbc.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(llvm::StringRef path,
                                            mlir::MLIRContext *context,
                                            const ImportOptions &options = {});

/// Reads MLIR text or bytecode, and checks that it is a model.
mlir::OwningOpRef<mlir::ModuleOp>
parseModel(std::unique_ptr<llvm::MemoryBuffer> file,
           mlir::MLIRContext *context);

bool isOnnxPath(llvm::StringRef path);

/// These return the size of all that they wrote. This one writes text or
/// bytecode, as the extension of `path` says.
mlir::FailureOr<uint64_t> saveMlir(mlir::ModuleOp model, llvm::StringRef path);
/// `model` has been through qopt-to-qdq. Its weights go to `path`.data if they
/// pass 2 GB, or with `externalData`.
mlir::FailureOr<uint64_t> saveOnnx(mlir::ModuleOp model, llvm::StringRef path,
                                   bool externalData);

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
