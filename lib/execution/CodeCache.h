// Keeps machine code on disk, so that the next process need not compile.

#ifndef QOPT_LIB_EXECUTION_CODECACHE_H
#define QOPT_LIB_EXECUTION_CODECACHE_H

#include "lib/execution/CacheFolder.h"
#include "lib/execution/Lowered.h"
#include "lib/jit/Jit.h"

namespace qopt {

/// All that an `Executable` is made from.
struct CompiledCode {
  std::vector<TensorSpec> inputs, outputs;
  MachineCode code;
  /// Holds the blobs that are not the model's own.
  std::shared_ptr<void> constants;
};

/// The entries for one model, machine and processor, of this build of qopt.
class CodeCache {
public:
  CodeCache(CacheFolder folder, mlir::ModuleOp model, Machine machine,
            const Processor &processor);

  /// `variant` tells apart the entries for different shapes.
  std::optional<CompiledCode> load(llvm::StringRef variant) const;
  void store(llvm::StringRef variant, const CompiledCode &compiled) const;

private:
  std::string getKey(llvm::StringRef variant) const;

  CacheFolder folder;
  mlir::ModuleOp model;
  std::string identity;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_CODECACHE_H
