// Compiles a lowered module for this processor, in memory.

#ifndef QOPT_LIB_JIT_JIT_H
#define QOPT_LIB_JIT_JIT_H

#include "lib/runtime/Abi.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace qopt {

struct JitProgram {
  runtime::Program program;
  /// Holds the program's code.
  std::shared_ptr<void> owner;
};

enum class JitEffort : uint8_t { RunOnce, RunOften };

/// `entry` is a function as qopt-convert-to-llvm leaves it. Large constants are
/// read where they are, so their blobs must outlive the result. `module` is
/// changed, and may then be erased.
llvm::Expected<JitProgram>
compileInMemory(mlir::ModuleOp module, llvm::StringRef entry, JitEffort effort,
                llvm::ArrayRef<llvm::StringRef> excludedFeatures = {});

} // namespace qopt

#endif // QOPT_LIB_JIT_JIT_H
