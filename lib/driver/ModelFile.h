// Reads and writes models.

#ifndef QOPT_LIB_DRIVER_MODELFILE_H
#define QOPT_LIB_DRIVER_MODELFILE_H

#include "lib/driver/CommandFiles.h"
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
mlir::OwningOpRef<mlir::ModuleOp>
parseOnnx(llvm::MemoryBufferRef file, mlir::MLIRContext *context,
          const ImportOptions &options,
          llvm::function_ref<void()> dropPages = nullptr);

/// Applies `options` to a model that is already in MLIR.
mlir::LogicalResult applyImportOptions(mlir::ModuleOp model,
                                       const ImportOptions &options);

bool isOnnxPath(llvm::StringRef path);
bool isLibraryPath(llvm::StringRef path);
bool isPtxPath(llvm::StringRef path);

/// As in a .mlirbc file.
void writeBytecode(mlir::ModuleOp model, llvm::raw_ostream &os);

/// Checks, before the work starts, that a model can be written to `path`, in a
/// format that suits `externalData`.
mlir::LogicalResult addOutputModel(CommandFiles &files, llvm::StringRef path,
                                   bool externalData);

/// These return the size of all that they wrote, which waits for the commit of
/// `files`. This one writes text or bytecode, as the extension of `path` says.
mlir::FailureOr<uint64_t> saveMlir(mlir::ModuleOp model, llvm::StringRef path,
                                   CommandFiles &files);
/// `model` has been through qopt-to-qdq. Its weights go to `path`.data if they
/// pass 2 GB, or with `externalData`.
mlir::FailureOr<uint64_t> saveOnnx(mlir::ModuleOp model, llvm::StringRef path,
                                   bool externalData, CommandFiles &files);

/// Runs qopt-keep-caches on a model that can then be given a state.
mlir::LogicalResult keepCaches(mlir::ModuleOp model);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_MODELFILE_H
