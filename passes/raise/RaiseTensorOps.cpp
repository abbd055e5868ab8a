// Raises the ops that come with linalg but have no loops of their own.

#include "passes/raise/Raising.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt::raising {
namespace {

/// Each `raiseOp` returns null, having built nothing, for a form it declines.
Value raiseOp(Builder &b, linalg::SoftmaxOp op) {
  if (!getElementTypeOrSelf(op.getInput()).isF32())
    return nullptr;
  return qnn::create<qnn::SoftmaxOp>(b, b.getLoc(), op.getInput(),
                                     op.getDimension());
}

/// qnn's fill is a double, which holds any float but not any integer.
Value buildFloatPad(Builder &b, Value input, ArrayRef<int64_t> low,
                    ArrayRef<int64_t> high, Value filler) {
  std::optional<float> fill = filler ? getFloatSplat(filler) : std::nullopt;
  if (!fill || llvm::any_of(llvm::concat<const int64_t>(low, high),
                            [](int64_t size) { return size < 0; }))
    return nullptr;
  return qnn::create<qnn::PadOp>(b, b.getLoc(), input, low, high,
                                 APFloat(double{*fill}));
}

Value raiseOp(Builder &b, tensor::PadOp op) {
  auto low = getConstantIntValues(op.getMixedLowPad());
  auto high = getConstantIntValues(op.getMixedHighPad());
  if (!low || !high)
    return nullptr;
  return buildFloatPad(b, op.getSource(), *low, *high,
                       op.getConstantPaddingValue());
}

Value raiseOp(Builder &b, tensor::ConcatOp op) {
  return qnn::createConcat(b, b.getLoc(), op.getInputs(),
                           static_cast<int64_t>(op.getDim()));
}

struct Box {
  SmallVector<int64_t> offsets, sizes, strides;
};

std::optional<Box> getBox(OffsetSizeAndStrideOpInterface op) {
  auto offsets = getConstantIntValues(op.getMixedOffsets());
  auto sizes = getConstantIntValues(op.getMixedSizes());
  auto strides = getConstantIntValues(op.getMixedStrides());
  if (!offsets || !sizes || !strides ||
      llvm::any_of(*strides, [](int64_t stride) { return stride < 1; }))
    return std::nullopt;
  return Box{*offsets, *sizes, *strides};
}

Value raiseOp(Builder &b, tensor::ExtractSliceOp op) {
  std::optional<Box> box = getBox(op);
  if (!box)
    return nullptr;
  qnn::Shape axes, starts, ends, steps;
  for (auto [axis, size] : llvm::enumerate(op.getSourceType().getShape())) {
    int64_t end =
        box->offsets[axis] + (box->sizes[axis] - 1) * box->strides[axis] + 1;
    if (box->offsets[axis] < 0 || end > size)
      return nullptr;
    if (box->sizes[axis] == size)
      continue;
    axes.push_back(static_cast<int64_t>(axis));
    starts.push_back(box->offsets[axis]);
    ends.push_back(end);
    steps.push_back(box->strides[axis]);
  }
  Value slice =
      qnn::create<qnn::SliceOp>(b, b.getLoc(), op.getSource(), axes, starts,
                                ends, b.getDenseI64ArrayAttr(steps));
  return qnn::createReshape(b, b.getLoc(), slice, op.getType().getShape());
}

/// TOSA's concat: inserts that fill a tensor in order, along one axis.
Value raiseInsertsAsConcat(Builder &b, tensor::InsertSliceOp last,
                           int64_t axis) {
  ArrayRef<int64_t> whole = last.getType().getShape();
  SmallVector<Value> parts;
  int64_t end = whole[axis];
  for (auto op = last; end > 0;
       op = op.getDest().getDefiningOp<tensor::InsertSliceOp>()) {
    std::optional<Box> box = op ? getBox(op) : std::nullopt;
    if (!box || !op.hasUnitStride() ||
        box->offsets[axis] + box->sizes[axis] != end)
      return nullptr;
    qnn::Shape shape(whole);
    shape[axis] = box->sizes[axis];
    if (op.getSourceType() != last.getType().clone(shape))
      return nullptr;
    parts.insert(parts.begin(), op.getSource());
    end = box->offsets[axis];
  }
  return qnn::createConcat(b, b.getLoc(), parts, axis);
}

Value raiseOp(Builder &b, tensor::InsertSliceOp op) {
  int64_t rank = op.getType().getRank();
  for (int64_t axis : llvm::seq(rank))
    if (Value concat = raiseInsertsAsConcat(b, op, axis))
      return concat;
  std::optional<Box> box = getBox(op);
  if (!box || !op.hasUnitStride() || op.getSourceType().getRank() != rank)
    return nullptr;
  qnn::Shape high;
  for (auto [whole, offset, size] :
       llvm::zip(op.getType().getShape(), box->offsets, box->sizes))
    high.push_back(whole - offset - size);
  return buildFloatPad(b, op.getSource(), box->offsets, high, op.getDest());
}

/// For tensor's reshapes and its cast.
Value raiseOp(Builder &b, Operation *op) {
  return qnn::createReshape(b, b.getLoc(), op->getOperand(0),
                            qnn::getTensorType(op->getResult(0)).getShape());
}

template <typename Op>
LogicalResult raiseTensorOp(Op op, PatternRewriter &rewriter) {
  SmallVector<Type> types(op->getResultTypes());
  llvm::append_range(types, isa<tensor::ConcatOp>(*op)
                                ? op->getOperandTypes()
                                : op->getOperands().take_front().getTypes());
  if (StringRef obstacle = findTypeObstacle(types); !obstacle.empty())
    return rewriter.notifyMatchFailure(op, obstacle);
  Builder b(op.getLoc(), rewriter);
  Value raised = raiseOp(b, op);
  if (!raised)
    return rewriter.notifyMatchFailure(op, "qnn has no such form of it");
  rewriter.replaceOp(op, raised);
  return success();
}

template <typename... Ops>
void addTensorOps(RewritePatternSet &patterns) {
  (patterns.add(raiseTensorOp<Ops>), ...);
}

} // namespace

void populateTensorOpPatterns(RewritePatternSet &patterns) {
  addTensorOps<linalg::SoftmaxOp, tensor::CastOp, tensor::CollapseShapeOp,
               tensor::ConcatOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp,
               tensor::InsertSliceOp, tensor::PadOp, tensor::ReshapeOp>(
      patterns);
}

} // namespace qopt::raising
