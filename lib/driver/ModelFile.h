// Reads and writes models, and the other files that the tools produce.

#ifndef QOPT_LIB_DRIVER_MODELFILE_H
#define QOPT_LIB_DRIVER_MODELFILE_H

#include "lib/onnx/Import.h"

#include "llvm/Support/MemoryBuffer.h"

namespace qopt {

/// With this, bytecode's weights can be used where they are.
constexpr llvm::Align kBytecodeAlignment = llvm::Align::Constant<64>();

/// Reads .onnx, .mlir or .mlirbc.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(llvm::StringRef path,
                                            mlir::MLIRContext *context,
                                            const ImportOptions &options = {});

/// Reads MLIR text or bytecode, and checks that it is a model.
mlir::OwningOpRef<mlir::ModuleOp>
parseModel(std::unique_ptr<llvm::MemoryBuffer> file,
           mlir::MLIRContext *context);

/// Reads an ONNX model whose file, if any, the buffer's identifier names.
mlir::OwningOpRef<mlir::ModuleOp> parseOnnx(llvm::MemoryBufferRef file,
                                            mlir::MLIRContext *context,
                                            const ImportOptions &options);

/// Applies `options` to a model that is already in MLIR.
mlir::LogicalResult applyImportOptions(mlir::ModuleOp model,
                                       const ImportOptions &options);

bool isOnnxPath(llvm::StringRef path);
bool isLibraryPath(llvm::StringRef path);
bool isPtxPath(llvm::StringRef path);

/// As in a .mlirbc file.
void writeBytecode(mlir::ModuleOp model, llvm::raw_ostream &os);

/// These return the size of all that they wrote. This one writes text or
/// bytecode, as the extension of `path` says.
mlir::FailureOr<uint64_t> saveMlir(mlir::ModuleOp model, llvm::StringRef path);
/// `model` has been through qopt-to-qdq. Its weights go to `path`.data if they
/// pass 2 GB, or with `externalData`.
mlir::FailureOr<uint64_t> saveOnnx(mlir::ModuleOp model, llvm::StringRef path,
                                   bool externalData);

/// Checks, before the work starts, that `path` can be written and is none of
/// `others`.
mlir::LogicalResult checkOutputPath(mlir::MLIRContext *context,
                                    llvm::StringRef path,
                                    llvm::ArrayRef<llvm::StringRef> extensions,
                                    llvm::ArrayRef<llvm::StringRef> others);

/// The same, but an empty path is not written, and passes.
inline mlir::LogicalResult
checkOptionalPath(mlir::MLIRContext *context, llvm::StringRef path,
                  llvm::StringRef extension,
                  llvm::ArrayRef<llvm::StringRef> others) {
  return path.empty() ? mlir::success()
                      : checkOutputPath(context, path, extension, others);
}

/// The same for a model, whose format must suit `externalData`.
mlir::LogicalResult checkModelPath(mlir::MLIRContext *context,
                                   llvm::StringRef path, bool externalData,
                                   llvm::ArrayRef<llvm::StringRef> others);

/// Replaces `path` only once `write` has finished.
mlir::LogicalResult
writeFile(mlir::MLIRContext *context, llvm::StringRef path,
          llvm::function_ref<void(llvm::raw_ostream &)> write);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_MODELFILE_H
