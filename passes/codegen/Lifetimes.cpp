#include "passes/codegen/Lifetimes.h"

#include "passes/codegen/Views.h"

using namespace mlir;

namespace qopt {

/// The allocations that `op` reads or writes. Making a view does neither.
static llvm::SmallSetVector<memref::AllocOp, 4>
getTouchedAllocations(Operation &op) {
  llvm::SmallSetVector<memref::AllocOp, 4> touched;
  op.walk([&](Operation *nested) {
    if (isa<ViewLikeOpInterface>(nested))
      return;
    for (Value operand : nested->getOperands())
      if (auto alloc = getRootBuffer(operand).getDefiningOp<memref::AllocOp>())
        touched.insert(alloc);
  });
  return touched;
}

void walkLifetimes(Block &body, function_ref<void(memref::AllocOp)> start,
                   function_ref<void(memref::AllocOp)> end) {
  DenseMap<Operation *, Operation *> lastUser;
  for (Operation &op : body)
    for (memref::AllocOp alloc : getTouchedAllocations(op))
      lastUser[alloc] = &op;
  DenseSet<Operation *> started;
  for (Operation &op : body) {
    auto touched = getTouchedAllocations(op);
    for (memref::AllocOp alloc : touched)
      if (started.insert(alloc).second)
        start(alloc);
    for (memref::AllocOp alloc : touched)
      if (lastUser[alloc] == &op)
        end(alloc);
  }
}

} // namespace qopt
