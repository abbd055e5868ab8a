// Finds the values that do not depend on a function's inputs.

#ifndef QOPT_PASSES_PREPARE_CONSTANTVALUES_H
#define QOPT_PASSES_PREPARE_CONSTANTVALUES_H

#include "dialects/qnn/QnnOps.h"

#include "llvm/ADT/DenseSet.h"

namespace qopt {

/// Constants, and results of qnn ops on such values, under one root op.
class ConstantValues {
public:
  /// The results of the ops that `isKept` names do not count.
  explicit ConstantValues(
      mlir::Operation *root,
      llvm::function_ref<bool(mlir::Operation *)> isKept = nullptr) {
    root->walk([&](qnn::ShapeInferenceOpInterface op) {
      if (!(isKept && isKept(op)) && !llvm::isa<qnn::VariableOp>(op) &&
          !op->hasTrait<qnn::ControlsFlow>() &&
          llvm::all_of(op->getResults(),
                       [](mlir::Value result) {
                         return qnn::getTensorType(result).hasStaticShape();
                       }) &&
          llvm::all_of(op->getOperands(),
                       [&](mlir::Value operand) { return contains(operand); }))
        values.insert_range(op->getResults());
    });
  }

  bool contains(mlir::Value value) const { return values.contains(value); }
  /// An op's results are all constant, or none is.
  bool containsResultsOf(mlir::Operation *op) const {
    return op->getNumResults() > 0 && contains(op->getResult(0));
  }

private:
  llvm::DenseSet<mlir::Value> values;
};

} // namespace qopt

#endif // QOPT_PASSES_PREPARE_CONSTANTVALUES_H
