// Compiles a lowered module for this processor, in memory.

#ifndef QOPT_LIB_JIT_JIT_H
#define QOPT_LIB_JIT_JIT_H

#include "lib/runtime/Abi.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace qopt {

struct JitProgram {
  runtime::Program program;
  /// Holds the program's code.
  std::shared_ptr<void> owner;
  /// Null if all shapes are fixed.
  const runtime::SizeTable *sizes;
};

enum class JitEffort : uint8_t { RunOnce, RunOften };

struct MachineCode {
  std::vector<std::unique_ptr<llvm::MemoryBuffer>> objects;
  /// The large constants, which the objects leave as external symbols.
  llvm::MapVector<llvm::StringRef, llvm::ArrayRef<char>> blobs;
};

/// `module` is as qopt-convert-to-llvm leaves it. It is changed, and may then
/// be erased.
llvm::Expected<MachineCode>
generateCode(mlir::ModuleOp module, JitEffort effort,
             llvm::ArrayRef<llvm::StringRef> excludedFeatures = {});

/// The blobs are read where they are, so they must outlive the result.
llvm::Expected<JitProgram> linkInMemory(const MachineCode &code,
                                        llvm::StringRef entry);

/// Both of those.
llvm::Expected<JitProgram>
compileInMemory(mlir::ModuleOp module, llvm::StringRef entry, JitEffort effort);

} // namespace qopt

#endif // QOPT_LIB_JIT_JIT_H
