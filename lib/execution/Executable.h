// A qnn model, compiled for the CPU and ready to run.

#ifndef QOPT_LIB_EXECUTION_EXECUTABLE_H
#define QOPT_LIB_EXECUTION_EXECUTABLE_H

#include "lib/data/Tensor.h"
#include "lib/execution/Jit.h"
#include "lib/runtime/Context.h"

namespace qopt {

enum class Target : uint8_t { OneDnn, Llvm };

/// Failures are reported as diagnostics in the model's context.
class Executable {
public:
  /// Compiles a copy of `model` for `inputs`, which have static shapes. The
  /// model's weights must outlive the result.
  static std::unique_ptr<Executable> compile(mlir::ModuleOp model,
                                             llvm::ArrayRef<TensorSpec> inputs,
                                             Target target);

  llvm::ArrayRef<TensorSpec> getOutputSpecs() const { return outputSpecs; }
  std::vector<Tensor> allocateOutputs() const;
  /// Receives the tensors of the model's `qnn.observe` ops.
  void setObserver(runtime::Observer observer) {
    context.observer = std::move(observer);
  }

  mlir::LogicalResult run(llvm::ArrayRef<Tensor> inputs,
                          llvm::MutableArrayRef<Tensor> outputs);

private:
  explicit Executable(mlir::Location loc) : loc(loc) {}
  mlir::LogicalResult checkRuntime() const;

  mlir::Location loc;
  std::vector<TensorSpec> outputSpecs;
  std::unique_ptr<Jit> jit;
  runtime::Context context;
  std::vector<const void *> buffers;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_EXECUTABLE_H
