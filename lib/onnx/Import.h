// Reads an ONNX model into the qnn dialect.

#ifndef QOPT_LIB_ONNX_IMPORT_H
#define QOPT_LIB_ONNX_IMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace qopt {

/// Returns a verified module with one function, `main`, whose arguments,
/// results and tensors carry their ONNX names. On failure, emits one error and
/// returns null. External data is looked for beside the buffer's identifier.
/// `inputShapes` settles open dimensions of the inputs that it names.
mlir::OwningOpRef<mlir::ModuleOp>
importOnnx(llvm::MemoryBufferRef model, mlir::MLIRContext *context,
           const llvm::StringMap<llvm::SmallVector<int64_t>> &inputShapes = {});

} // namespace qopt

#endif // QOPT_LIB_ONNX_IMPORT_H
