// Compiles a lowered module for this processor and calls into it.

#ifndef QOPT_LIB_EXECUTION_JIT_H
#define QOPT_LIB_EXECUTION_JIT_H

#include "lib/runtime/Abi.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace mlir {
class ExecutionEngine;
} // namespace mlir

namespace qopt {

/// The dialects that `Jit::compile` needs in its module's context.
void registerJitTranslations(mlir::DialectRegistry &registry);

/// One entry function, as qopt-convert-to-llvm leaves it, with its arena.
class Jit {
public:
  enum class Effort : uint8_t { RunOnce, RunOften };

  /// Large constants are read where they are, so their blobs must outlive the
  /// result. `module` is changed, and may then be erased.
  static llvm::Expected<std::unique_ptr<Jit>>
  compile(mlir::ModuleOp module, llvm::StringRef entry, Effort effort,
          llvm::StringMap<const void *> symbols = {});
  ~Jit();

  void load(runtime::Context *context) { loadFunction(context); }
  /// `buffers` holds the inputs, then the outputs. `context` is passed on to
  /// the runtime's functions.
  void run(llvm::ArrayRef<const void *> buffers, void *context);

private:
  Jit() = default;

  std::unique_ptr<mlir::ExecutionEngine> engine;
  void (*loadFunction)(runtime::Context *) = nullptr;
  void (*packedEntry)(void **) = nullptr;
  void *arena = nullptr;
  /// Kept between runs, so that a run allocates nothing.
  std::vector<void *> argumentAddresses;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_JIT_H
