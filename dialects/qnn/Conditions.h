// What a function with open shapes requires of its inputs.

#ifndef QOPT_DIALECTS_QNN_CONDITIONS_H
#define QOPT_DIALECTS_QNN_CONDITIONS_H

#include "dialects/qnn/OpenSizes.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringSet.h"

namespace qopt::qnn {

/// Adds to those that the function has, whose ops may be gone by now.
class ConditionList {
public:
  explicit ConditionList(mlir::Operation *function);

  /// `size` must not be negative.
  void add(const Size &size, const llvm::Twine &refusal);
  void save();

private:
  mlir::Operation *function;
  Sizes sizes;
  llvm::SmallVector<mlir::Attribute> refusals;
  llvm::StringSet<> seen;
};

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_CONDITIONS_H
