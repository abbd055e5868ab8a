// Finds the buffer behind a view.

#ifndef QOPT_PASSES_CODEGEN_VIEWS_H
#define QOPT_PASSES_CODEGEN_VIEWS_H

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
struct StaticLayout {
  int64_t offset;
  llvm::SmallVector<int64_t> strides;
};

inline std::optional<StaticLayout> getStaticLayout(mlir::Value view) {
  auto type = llvm::cast<mlir::MemRefType>(view.getType());
  StaticLayout layout;
  if (mlir::failed(type.getStridesAndOffset(layout.strides, layout.offset)))
    return std::nullopt;
  // A reshape leaves the stride of an axis of size 1 open.
  for (auto [stride, size] : llvm::zip(layout.strides, type.getShape()))
    stride = size == 1 ? 0 : stride;
  if (mlir::ShapedType::isDynamic(layout.offset) ||
      mlir::ShapedType::isDynamicShape(layout.strides))
    return std::nullopt;
  return layout;
}

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_VIEWS_H
