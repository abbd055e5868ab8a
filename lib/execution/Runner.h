// Runs a model on batches whose shapes may differ.

#ifndef QOPT_LIB_EXECUTION_RUNNER_H
#define QOPT_LIB_EXECUTION_RUNNER_H

#include "lib/execution/Executable.h"

namespace qopt {

/// Compiles again whenever the shapes change, and keeps only the latest code.
class Runner {
public:
  Runner(mlir::ModuleOp model, Machine machine,
         runtime::Observer observer = nullptr);
  /// For batches that all have the shapes of `executable`.
  Runner(mlir::MLIRContext *context, std::unique_ptr<Executable> executable);

  mlir::MLIRContext *getContext() const { return context; }

  mlir::LogicalResult run(llvm::ArrayRef<Tensor> inputs);
  /// Those of the last run.
  llvm::ArrayRef<Tensor> getOutputs() const { return outputs; }
  llvm::ArrayRef<TensorSpec> getOutputSpecs() const {
    return executable->getOutputSpecs();
  }
  llvm::ArrayRef<TensorSpec> getInputSpecs() const { return specs; }
  llvm::ArrayRef<ModelStep> getSteps() const { return executable->getSteps(); }
  int64_t getNumCompilations() const { return numCompilations; }

private:
  void allocateOutputs();

  mlir::MLIRContext *context;
  mlir::ModuleOp model;
  Machine machine;
  runtime::Observer observer;
  std::vector<TensorSpec> specs;
  std::unique_ptr<Executable> executable;
  std::vector<Tensor> outputs;
  /// Kept between runs, so that a run allocates nothing.
  std::vector<const void *> buffers;
  int64_t numCompilations = 0;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_RUNNER_H
