#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "passes/prepare/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_UNFLATTENSOFTMAXPASS
#include "passes/prepare/Passes.h.inc"

namespace {
using qnn::getTensorType;

bool isShapeOf(Value shape, Value tensor) {
  auto op = shape.getDefiningOp<qnn::ShapeOfOp>();
  return op && op.getInput() == tensor;
}

bool keepsLastAxis(Operation *reshape) {
  Value input = reshape->getOperand(0);
  RankedTensorType type = getTensorType(input);
  if (!type.isDynamicDim(type.getRank() - 1))
    return getTensorType(reshape->getResult(0)).getShape().back() ==
           type.getShape().back();
  auto sizes = isa<qnn::DynamicReshapeOp>(reshape)
                   ? reshape->getOperand(1).getDefiningOp<qnn::ConcatOp>()
                   : nullptr;
  auto last =
      sizes ? sizes.getInputs().back().getDefiningOp<qnn::SliceOp>() : nullptr;
  return last && isShapeOf(last.getInput(), input) &&
         last.getType().getShape().equals(1) &&
         last.getStarts().equals(type.getRank() - 1);
}

/// Whether `op` is a reshape to the shape of `source`.
bool restores(Operation *op, Value source) {
  if (auto reshape = dyn_cast<qnn::DynamicReshapeOp>(op);
      reshape && isShapeOf(reshape.getShape(), source))
    return true;
  return isa<qnn::ReshapeOp, qnn::DynamicReshapeOp>(op) &&
         op->getResult(0).getType() == source.getType() &&
         getTensorType(source).getNumDynamicDims() <= 1;
}

bool unflatten(qnn::SoftmaxOp op) {
  Operation *flatten = op.getInput().getDefiningOp();
  if (!isa_and_present<qnn::ReshapeOp, qnn::DynamicReshapeOp>(flatten) ||
      !qnn::isFloatTensor(op) || op.getType().getRank() != 2 ||
      op.getAxis() != 1 || !op->hasOneUse())
    return false;
  Value source = flatten->getOperand(0);
  Operation *restore = *op->user_begin();
  int64_t rank = getTensorType(source).getRank();
  if (rank <= 2 || !restores(restore, source) || !keepsLastAxis(flatten))
    return false;
  Value old = restore->getResult(0);
  op->moveBefore(restore);
  op->setDiscardableAttrs(restore->getDiscardableAttrDictionary());
  op.getInputMutable().assign(source);
  op.setAxis(rank - 1);
  op.getResult().setType(getTensorType(old));
  old.replaceAllUsesWith(op);
  restore->erase();
  return true;
}

struct UnflattenSoftmaxPass final
    : impl::UnflattenSoftmaxPassBase<UnflattenSoftmaxPass> {
  void runOnOperation() override {
    SmallVector<qnn::SoftmaxOp> ops;
    getOperation().walk([&](qnn::SoftmaxOp op) { ops.push_back(op); });
    SetVector<Block *> changed;
    for (qnn::SoftmaxOp op : ops)
      if (unflatten(op))
        changed.insert(op->getBlock());
    for (Block *block : changed)
      qnn::eraseDeadOps(*block);
  }
};
} // namespace
} // namespace qopt
