// Names new tensors without clashing with those of a function.

#ifndef QOPT_PASSES_PREPARE_UNIQUENAMES_H
#define QOPT_PASSES_PREPARE_UNIQUENAMES_H

#include "dialects/qnn/Annotations.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "llvm/ADT/StringMap.h"

namespace qopt {

class UniqueNames {
public:
  explicit UniqueNames(mlir::func::FuncOp function) {
    qnn::forEachValue(function, [&](mlir::Value value) {
      if (mlir::StringAttr name = qnn::getTensorName(value))
        suffixes.try_emplace(name, 0);
    });
  }

  /// Calls it `stem`, or else `stem_1`, `stem_2` and so on.
  void assign(mlir::Value value, llvm::StringRef stem) {
    std::string name = stem.str();
    while (!suffixes.try_emplace(name, 0).second)
      name = (stem + "_" + llvm::Twine(++suffixes[stem])).str();
    qnn::setTensorName(value, name);
  }

private:
  /// Every name in use, with the last suffix tried on it.
  llvm::StringMap<unsigned> suffixes;
};

} // namespace qopt

#endif // QOPT_PASSES_PREPARE_UNIQUENAMES_H
