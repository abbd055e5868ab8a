// Runs a model on batches whose shapes may differ.

#ifndef QOPT_LIB_DRIVER_RUNNER_H
#define QOPT_LIB_DRIVER_RUNNER_H

#include "lib/execution/Executable.h"

namespace qopt {

/// Compiles again whenever the shapes change, and keeps only the latest code.
class Runner {
public:
  Runner(mlir::ModuleOp model, Target target,
         runtime::Observer observer = nullptr);

  mlir::LogicalResult run(llvm::ArrayRef<Tensor> inputs);
  /// Those of the last run.
  llvm::ArrayRef<Tensor> getOutputs() const { return outputs; }
  llvm::ArrayRef<TensorSpec> getInputSpecs() const { return specs; }
  int64_t getNumCompilations() const { return numCompilations; }

private:
  mlir::ModuleOp model;
  Target target;
  runtime::Observer observer;
  std::vector<TensorSpec> specs;
  std::unique_ptr<Executable> executable;
  std::vector<Tensor> outputs;
  int64_t numCompilations = 0;
};

} // namespace qopt

#endif // QOPT_LIB_DRIVER_RUNNER_H
