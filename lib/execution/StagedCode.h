// The code of a model that runs in stages.

#ifndef QOPT_LIB_EXECUTION_STAGEDCODE_H
#define QOPT_LIB_EXECUTION_STAGEDCODE_H

#include "lib/execution/Lowered.h"
#include "lib/runtime/Context.h"
#include "lib/runtime/Library.h"

namespace qopt {

/// Any number of threads may run it at once.
class StagedCode {
public:
  /// Each stage is compiled when it is first reached, for the shapes that it
  /// then gets. With `isOpen`, others are to be expected. Null after an error.
  static std::unique_ptr<StagedCode>
  compile(mlir::ModuleOp model, Machine machine, int threads, bool isOpen);
  /// This throws on failure.
  static std::unique_ptr<StagedCode> link(runtime::Library library, int threads,
                                          int device);
  virtual ~StagedCode() = default;

  /// Why it cannot take inputs with these dimensions, or nothing.
  virtual std::string findRefusal(const std::vector<int64_t> &) const {
    return "";
  }
  /// Gives a tensor of each of `outputs`' types. This throws on failure.
  virtual std::vector<Tensor> run(llvm::ArrayRef<TensorSpec> inputs,
                                  llvm::ArrayRef<const void *> buffers,
                                  llvm::ArrayRef<TensorSpec> outputs,
                                  const runtime::Observer &observer) = 0;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_STAGEDCODE_H
