#include "passes/cpu/Layouts.h"

#include "dialects/kernel/KernelOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace qopt::cpu {

bool takesAnyLayout(Value buffer) {
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    if (auto view = dyn_cast<memref::SubViewOp>(user))
      return takesAnyLayout(view);
    if (auto conv = dyn_cast<kernel::ConvOp>(user))
      return conv.getGenerated();
    return isa<kernel::ShuffleOp, linalg::LinalgOp, memref::CopyOp,
               memref::LoadOp>(user);
  });
}

static void updateViewTypes(Value buffer) {
  for (Operation *user : buffer.getUsers())
    if (auto view = dyn_cast<memref::SubViewOp>(user)) {
      view.getResult().setType(memref::SubViewOp::inferRankReducedResultType(
          view.getType().getShape(), view.getSourceType(),
          view.getMixedOffsets(), view.getMixedSizes(),
          view.getMixedStrides()));
      updateViewTypes(view);
    }
}

void replaceWithView(memref::AllocOp buffer, Value view) {
  buffer.getResult().replaceAllUsesWith(view);
  buffer.erase();
  updateViewTypes(view);
}

SmallVector<OpOperand *> findAccesses(Value buffer) {
  SmallVector<OpOperand *> accesses;
  for (OpOperand &use : buffer.getUses()) {
    if (isa<ViewLikeOpInterface>(use.getOwner()))
      llvm::append_range(accesses, findAccesses(use.getOwner()->getResult(0)));
    else
      accesses.push_back(&use);
  }
  return accesses;
}

Value buildView(ImplicitLocOpBuilder &b, Value buffer, const Sizes &offsets,
                const Sizes &shape) {
  SmallVector<OpFoldResult> starts = kernel::buildSizes(b, offsets),
                            sizes = kernel::buildSizes(b, shape);
  return memref::SubViewOp::create(
      b, buffer, starts, sizes,
      SmallVector<OpFoldResult>(shape.size(), b.getIndexAttr(1)));
}

} // namespace qopt::cpu
