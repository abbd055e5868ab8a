#include "dialects/qnn/Caches.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"

using namespace mlir;

namespace qopt::qnn {

SmallVector<Cache> findCaches(func::FuncOp function) {
  SmallVector<Cache> caches;
  DenseSet<Value> seen;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
    auto concat = result.get().getDefiningOp<ConcatOp>();
    auto past =
        concat ? dyn_cast<BlockArgument>(concat.getInputs().front()) : nullptr;
    if (past && getTensorName(past) &&
        getTensorType(past).isDynamicDim(concat.getAxis()) &&
        seen.insert(past).second)
      caches.push_back(
          {past, result.getOperandNumber(), concat.getAxisAttr().getInt()});
  }
  return caches;
}

} // namespace qopt::qnn
