// Runs a model a part at a time, on all samples.

#ifndef QOPT_LIB_FINETUNE_FRONTIER_H
#define QOPT_LIB_FINETUNE_FRONTIER_H

#include "lib/data/SampleStore.h"
#include "lib/execution/Executable.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qopt {

/// A copy of some ops of a model, as a model of its own.
struct ModelPart {
  /// Null after an error.
  std::unique_ptr<Executable> compile() const;

  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The tensors of the whole model that its first arguments stand for.
  llvm::SmallVector<mlir::Value> inputs;
};

/// Some tensors of a model of static shapes, in temporary files, with a row for
/// each batch.
class Frontier {
public:
  explicit Frontier(mlir::func::FuncOp model) : model(model) {}

  mlir::LogicalResult addRow(std::vector<Tensor> inputs);
  size_t getNumRows() const { return numRows; }
  /// `values` must be held.
  mlir::FailureOr<std::vector<Tensor>> read(llvm::ArrayRef<mlir::Value> values,
                                            size_t row) const;

  /// What computes `results` from the tensors that are held.
  ModelPart outline(llvm::ArrayRef<mlir::Value> results) const;
  /// Computes `results` for each row from `firstRow` on.
  mlir::LogicalResult
  run(llvm::ArrayRef<mlir::Value> results, size_t firstRow,
      llvm::function_ref<mlir::LogicalResult(size_t, std::vector<Tensor>)> use)
      const;
  /// Computes `results`, and holds them.
  mlir::LogicalResult advance(llvm::ArrayRef<mlir::Value> results);
  /// The model's inputs stay too.
  void keepOnly(llvm::ArrayRef<mlir::Value> values);

private:
  mlir::LogicalResult append(mlir::ValueRange values,
                             std::vector<Tensor> tensors);

  mlir::func::FuncOp model;
  llvm::DenseMap<mlir::Value, SampleStore> held;
  size_t numRows = 0;
};

/// Emits `error`, if there is one.
} // namespace qopt

#endif // QOPT_LIB_FINETUNE_FRONTIER_H
