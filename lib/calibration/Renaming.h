// Translates the names of a graph's tensors to those in a stored file.

#ifndef QOPT_LIB_CALIBRATION_RENAMING_H
#define QOPT_LIB_CALIBRATION_RENAMING_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringMap.h"

namespace qopt {

class Renaming {
public:
  /// Changes no name.
  Renaming() = default;
  /// Changes none yet, but knows that the function's `a_1` is no part of `a`.
  explicit Renaming(mlir::Operation *function);

  /// An empty `stored` says that the file has nothing for the tensor.
  void set(llvm::StringRef name, llvm::StringRef stored);

  /// A key that is built on a tensor's name, such as `x[0:4]` or `x/step`,
  /// follows that tensor.
  std::string apply(llvm::StringRef key) const;

private:
  llvm::StringMap<std::string> names;
};

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_RENAMING_H
