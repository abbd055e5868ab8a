#include "passes/codegen/Views.h"

#include "dialects/kernel/Sizes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt {

using MaybeLayout = std::optional<Layout>;

static MaybeLayout follow(memref::SubViewOp view, Layout source) {
  std::optional<Sizes> offsets = kernel::findSizes(view.getMixedOffsets());
  std::optional<Sizes> steps = kernel::findSizes(view.getMixedStrides());
  if (!offsets || !steps)
    return std::nullopt;
  llvm::SmallBitVector dropped = view.getDroppedDims();
  Layout layout{source.offset, {}};
  for (auto [axis, stride, offset, step] :
       llvm::enumerate(source.strides, *offsets, *steps)) {
    layout.offset += offset * stride;
    if (!dropped[axis])
      layout.strides.push_back(stride * step);
  }
  return layout;
}

static MaybeLayout follow(memref::CollapseShapeOp view, const Layout &source) {
  Layout layout{source.offset, {}};
  for (const ReassociationIndices &group : view.getReassociationIndices()) {
    Size &stride = layout.strides.emplace_back();
    for (int64_t axis : group)
      stride = view.getSrcType().getDimSize(axis) == 1 ? stride
                                                       : source.strides[axis];
  }
  return layout;
}

static MaybeLayout follow(memref::ExpandShapeOp view, const Layout &source) {
  if (!view.getType().hasStaticShape())
    return std::nullopt;
  Layout layout{source.offset, Sizes(view.getType().getRank(), Size(0))};
  for (auto [group, outer] :
       llvm::zip(view.getReassociationIndices(), source.strides)) {
    Size stride = outer;
    for (int64_t axis : llvm::reverse(group)) {
      layout.strides[axis] = stride;
      stride *= view.getType().getDimSize(axis);
    }
  }
  return layout;
}

static MaybeLayout findAnyLayout(Value view) {
  auto type = cast<MemRefType>(view.getType());
  if (type.getLayout().isIdentity() && !kernel::isEmpty(view)) {
    std::optional<Sizes> shape = kernel::findSizes(view);
    return shape ? MaybeLayout({0, shape->getStrides()}) : std::nullopt;
  }
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (failed(type.getStridesAndOffset(strides, offset)))
    return std::nullopt;
  // A reshape leaves the stride of an axis of size 1 open.
  for (auto [stride, size] : llvm::zip(strides, type.getShape()))
    stride = size == 1 ? 0 : stride;
  if (!ShapedType::isDynamic(offset) && !ShapedType::isDynamicShape(strides))
    return Layout{offset, strides};

  auto op = view.getDefiningOp<ViewLikeOpInterface>();
  MaybeLayout source = op ? findAnyLayout(op.getViewSource()) : std::nullopt;
  if (!source)
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, MaybeLayout>(op)
      .Case<memref::SubViewOp, memref::CollapseShapeOp, memref::ExpandShapeOp>(
          [&](auto known) { return follow(known, *source); })
      .Case([&](memref::CastOp) { return source; })
      .Default(MaybeLayout());
}

MaybeLayout findLayout(Value view) {
  MaybeLayout layout = findAnyLayout(view);
  if (layout)
    for (auto [stride, size] : llvm::zip(
             layout->strides, cast<MemRefType>(view.getType()).getShape()))
      stride = size == 1 ? 0 : stride;
  return layout;
}

} // namespace qopt
