// Finds the buffer behind a view.

#ifndef QOPT_PASSES_CPU_VIEWS_H
#define QOPT_PASSES_CPU_VIEWS_H

#include "mlir/Interfaces/ViewLikeInterface.h"

namespace qopt {

/// The argument, allocation or global that `view` looks into.
inline mlir::Value getRootBuffer(mlir::Value view) {
  while (auto op = view.getDefiningOp<mlir::ViewLikeOpInterface>())
    view = op.getViewSource();
  return view;
}

} // namespace qopt

#endif // QOPT_PASSES_CPU_VIEWS_H
