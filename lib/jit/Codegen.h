// What the JIT and the compiler of libraries share on the way to machine code.

#ifndef QOPT_LIB_JIT_CODEGEN_H
#define QOPT_LIB_JIT_CODEGEN_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/MapVector.h"

namespace qopt {

/// The dialects that a context needs to turn its modules into machine code.
void registerCodegenTranslations(mlir::DialectRegistry &registry);

void initializeNativeTarget();

/// Makes blobs external symbols, and returns the bytes of each. LLVM would copy
/// them several times over.
llvm::MapVector<llvm::StringRef, llvm::ArrayRef<char>>
detachBlobs(mlir::ModuleOp module);

} // namespace qopt

#endif // QOPT_LIB_JIT_CODEGEN_H
