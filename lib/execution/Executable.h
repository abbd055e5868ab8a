// Machine code for a model of static shapes, from the JIT or from a library.

#ifndef QOPT_LIB_EXECUTION_EXECUTABLE_H
#define QOPT_LIB_EXECUTION_EXECUTABLE_H

#include "lib/execution/Lowered.h"
#include "lib/runtime/Context.h"

namespace qopt {

/// Any number of threads may run it at once.
class Executable {
public:
  /// These fail with a diagnostic, and warn of slow kernels. With 0 `threads`
  /// they take the calling thread's current number.
  ///
  /// The weights of `model` must outlive the result.
  static std::unique_ptr<Executable> compile(mlir::ModuleOp model,
                                             llvm::ArrayRef<TensorSpec> inputs,
                                             Machine machine, int threads = 0);
  /// `path` is a library that qopt-compile wrote.
  static std::unique_ptr<Executable>
  load(mlir::MLIRContext *context, llvm::StringRef path, int threads = 0);

  llvm::ArrayRef<TensorSpec> getInputSpecs() const { return inputs; }
  llvm::ArrayRef<TensorSpec> getOutputSpecs() const { return outputs; }
  /// Empty unless it was compiled for a profile.
  llvm::ArrayRef<ModelStep> getSteps() const { return steps; }

  /// `buffers` holds the inputs, then the outputs.
  llvm::Error run(llvm::ArrayRef<const void *> buffers,
                  const runtime::Observer &observer = nullptr);

private:
  explicit Executable(int threads);
  mlir::LogicalResult prepareFirstContext(mlir::MLIRContext *context);
  std::unique_ptr<runtime::Context> takeContext();

  std::vector<TensorSpec> inputs, outputs;
  std::vector<ModelStep> steps;
  std::shared_ptr<void> constants;
  std::shared_ptr<runtime::Model> model;
  int threads;
  std::mutex mutex;
  /// There are as many contexts as there have been runs at once.
  std::vector<std::unique_ptr<runtime::Context>> idleContexts;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_EXECUTABLE_H
