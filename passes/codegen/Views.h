// Finds the buffer behind a view.

#ifndef QOPT_PASSES_CODEGEN_VIEWS_H
#define QOPT_PASSES_CODEGEN_VIEWS_H

#include "dialects/qnn/Size.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace qopt {

/// The argument, allocation or global that `view` looks into.
inline mlir::Value getRootBuffer(mlir::Value view) {
  while (auto op = view.getDefiningOp<mlir::ViewLikeOpInterface>())
    view = op.getViewSource();
  return view;
}

/// In elements of the root buffer.
struct Layout {
  Size offset;
  /// Those of axes of size 1 are 0.
  Sizes strides;
};

/// Nothing if a dynamic stride has no formula.
std::optional<Layout> findLayout(mlir::Value view);

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_VIEWS_H
