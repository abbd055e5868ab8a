// Keeps 4-bit weights two to a byte in a library's file.

#ifndef QOPT_LIB_AOT_PACKEDWEIGHTS_H
#define QOPT_LIB_AOT_PACKEDWEIGHTS_H

#include "llvm/IR/Module.h"

namespace qopt {

/// Whether `bytes` are many, and are all signed integers of 4 bits.
bool isWorthPacking(llvm::ArrayRef<char> bytes);

/// Kernels compute on bytes, so the library widens these weights into
/// zero-initialized memory when it is loaded.
class PackedWeights {
public:
  explicit PackedWeights(llvm::Module &module) : module(module) {}

  /// The global that will hold `bytes`.
  llvm::GlobalVariable *add(llvm::ArrayRef<char> bytes);

private:
  void createConstructor();

  llvm::Module &module;
  llvm::Function *widen = nullptr;
  /// Of the constructor.
  llvm::Instruction *end = nullptr;
};

} // namespace qopt

#endif // QOPT_LIB_AOT_PACKEDWEIGHTS_H
