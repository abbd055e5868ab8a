// Finds the float ops that are a function of one tensor, and evaluates them.

#ifndef QOPT_PASSES_INTEGER_TABLES_H
#define QOPT_PASSES_INTEGER_TABLES_H

#include "dialects/qnn/QnnInterfaces.h"

namespace qopt::integer {

class UnaryFunctions {
public:
  /// Call it on each float op in order. False unless the op is elementwise, and
  /// its operands are scalar constants or functions of one and the same tensor.
  bool add(mlir::Operation *op);

  /// The tensor that `value` is a function of, which may be `value`.
  mlir::Value getSource(mlir::Value value) const {
    return sources.lookup_or(value, value);
  }

  /// `value` for each integer of `domain`, from the lowest up.
  mlir::FailureOr<std::vector<float>>
  evaluate(mlir::Value value, const qnn::QuantParams &domain) const;

private:
  llvm::DenseMap<mlir::Value, mlir::Value> sources;
};

} // namespace qopt::integer

#endif // QOPT_PASSES_INTEGER_TABLES_H
