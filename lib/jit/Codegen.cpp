#include "lib/jit/Codegen.h"

#include "dialects/qnn/Elements.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;

namespace qopt {

void registerCodegenTranslations(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

void initializeNativeTarget() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
}

llvm::MapVector<StringRef, ArrayRef<char>> detachBlobs(ModuleOp module) {
  llvm::MapVector<StringRef, ArrayRef<char>> blobs;
  for (auto global : module.getOps<LLVM::GlobalOp>()) {
    auto blob =
        dyn_cast_if_present<DenseResourceElementsAttr>(global.getValueOrNull());
    if (!blob)
      continue;
    blobs[global.getSymName()] = qnn::getRawBytes(blob);
    global.removeValueAttr();
    global.setAlignment(1);
    global.setLinkage(LLVM::Linkage::External);
    global.setDsoLocal(false);
  }
  return blobs;
}

} // namespace qopt
