// Runs a model on batches whose shapes may differ.

#ifndef QOPT_LIB_EXECUTION_RUNNER_H
#define QOPT_LIB_EXECUTION_RUNNER_H

#include "lib/execution/Executable.h"

namespace qopt {

/// Compiles for the first shapes alone, and once they change, with open shapes.
/// It keeps only the latest code.
class Runner {
public:
  Runner(mlir::ModuleOp model, Machine machine,
         runtime::Observer observer = nullptr);
  /// For batches that `executable` can take.
  Runner(mlir::MLIRContext *context, std::unique_ptr<Executable> executable);

  mlir::MLIRContext *getContext() const { return context; }

  /// Skips the compilation for the first shapes alone.
  void expectManyShapes() { isOpen = true; }

  mlir::LogicalResult run(llvm::ArrayRef<Tensor> inputs);
  /// Those of the last run.
  llvm::ArrayRef<Tensor> getOutputs() const { return outputs; }
  llvm::ArrayRef<TensorSpec> getOutputSpecs() const {
    return executable->getOutputSpecs();
  }
  llvm::ArrayRef<TensorSpec> getInputSpecs() const { return specs; }
  llvm::ArrayRef<ModelStep> getSteps() const { return executable->getSteps(); }
  /// After a run.
  Executable &getExecutable() const { return *executable; }
  /// How often the shapes were new.
  int64_t getNumShapes() const { return numShapes; }

private:
  mlir::LogicalResult prepare();

  mlir::MLIRContext *context;
  mlir::ModuleOp model;
  Machine machine;
  runtime::Observer observer;
  std::vector<TensorSpec> specs;
  std::unique_ptr<Executable> executable;
  std::vector<Tensor> outputs;
  /// Kept between runs, so that a run allocates nothing.
  std::vector<const void *> buffers;
  /// For `specs`.
  std::optional<Executable::Plan> plan;
  int64_t numShapes = 0;
  bool isOpen = false;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_RUNNER_H
