#include "dialects/qnn/FoundSizes.h"

#include "dialects/qnn/Builders.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace qopt::qnn {

SmallVector<OpOperand *> listFoundSizes(Block &block) {
  DenseSet<Value> unforeseen = findUnforeseen(block);
  SmallVector<OpOperand *> found;
  for (auto op : block.getOps<SizedOpInterface>())
    for (OpOperand &operand :
         op->getOpOperands().take_back(op.getSizeOperands().size()))
      if (unforeseen.contains(operand.get()) && !isKnown(operand.get()))
        found.push_back(&operand);
  return found;
}

bool hasFoundSizes(Block &block) {
  return llvm::any_of(block.getOps<SearchOpInterface>(),
                      [](SearchOpInterface op) { return !op.getPadded(); }) ||
         !listFoundSizes(block).empty();
}

static Value createInteger(OpBuilder &b, Location loc, int64_t value) {
  return createConstant(
      b, loc,
      DenseElementsAttr::get(RankedTensorType::get({}, b.getI64Type()), value));
}

static Value createEntry(OpBuilder &b, Value input, int64_t axis,
                         int64_t index) {
  return create<SliceOp>(b, input.getLoc(), input, ArrayRef(axis),
                         ArrayRef(index), Shape{index + 1},
                         DenseI64ArrayAttr());
}

LogicalResult countSearchResults(Block &block) {
  for (auto op : llvm::to_vector(block.getOps<SearchOpInterface>())) {
    if (op.getPadded())
      continue;
    Location loc = op.getLoc();
    OpBuilder b(op);
    auto copy = cast<SearchOpInterface>(b.clone(*op));
    copy.setPadded(true);
    if (failed(updateShape(copy)))
      return failure();
    int64_t axis = op.getFoundAxis();
    Value zero = createInteger(b, loc, 0), padded = copy->getResult(0);
    Value isFound = createWithElementType<LessEqualOp>(
        b, loc, b.getI1Type(), zero, createEntry(b, padded, 1 - axis, 0));
    Value count = create<ReduceSumOp>(
        b, loc, createWithElementType<CastOp>(b, loc, b.getI64Type(), isFound),
        Shape{0, 1});
    Value places =
        create<RangeOp>(b, loc, zero, createReshape(b, loc, count, {}),
                        createInteger(b, loc, 1));
    // A gather needs an axis that is not empty. A slice would compare sizes.
    Shape none(2, 0), extra = none;
    extra[axis] = 1;
    padded = create<PadOp>(b, loc, padded, none, extra, APFloat(0.0));
    op->getResult(0).replaceAllUsesWith(
        create<GatherOp>(b, loc, padded, places, axis));
    op.erase();
  }
  return success();
}

namespace {
class SizeReplacer {
public:
  SizeReplacer(Block &block, function_ref<Value(OpBuilder &, Value)> replace)
      : b(block.getParentOp()->getContext()), unforeseen(findUnforeseen(block)),
        replace(replace) {}

  LogicalResult rebuild(OpOperand &operand) {
    Operation *op = operand.getOwner();
    RankedTensorType type = getTensorType(operand.get());
    if (!type.getElementType().isInteger() || !type.hasStaticShape())
      return emitError(op->getLoc(), "sizes that depend on values must be "
                                     "integers, and of a known number");
    SmallVector<Value> parts;
    addParts(operand.get(), parts);
    b.setInsertionPoint(op);
    Value sizes = b.createOrFold<CastOp>(
        op->getLoc(), type.clone({type.getNumElements()}),
        createConcat(b, op->getLoc(), parts, 0));
    operand.set(createReshape(b, op->getLoc(), sizes, type.getShape()));
    return success();
  }

private:
  Value toIntegers(Value value, ArrayRef<int64_t> shape) {
    return b.createOrFold<CastOp>(
        value.getLoc(), RankedTensorType::get(shape, b.getI64Type()),
        createReshape(b, value.getLoc(), value, shape));
  }

  /// Looks through the ops that only assemble a list, so that each size is
  /// found once.
  void addParts(Value value, SmallVector<Value> &parts) {
    Operation *op = value.getDefiningOp();
    int64_t count = getTensorType(value).getNumElements();
    bool assembles =
        isa_and_present<ReshapeOp, CastOp>(op) ||
        (isa_and_present<ConcatOp>(op) && cast<ConcatOp>(op).getAxis() == 0);
    if (assembles && llvm::all_of(op->getOperands(), [](Value part) {
          return getTensorType(part).hasStaticShape() &&
                 (getElementTypeOrSelf(part).isSignlessInteger(32) ||
                  getElementTypeOrSelf(part).isSignlessInteger(64));
        })) {
      for (Value part : op->getOperands())
        addParts(part, parts);
      return;
    }
    auto [entry, isNew] = replaced.try_emplace(value);
    b.setInsertionPointAfterValue(value);
    if (isNew)
      entry->second = unforeseen.contains(value)
                          ? replaceEntries(toIntegers(value, count))
                          : SmallVector<Value>{toIntegers(value, count)};
    parts.append(entry->second);
  }

  SmallVector<Value> replaceEntries(Value vector) {
    SmallVector<Value> entries;
    for (int64_t i : llvm::seq(getTensorType(vector).getNumElements())) {
      Value entry = createEntry(b, vector, 0, i);
      std::optional<Shape> known = getKnownIntegers(entry);
      entries.push_back(
          known ? createConstant(b, entry.getLoc(), b.getI64TensorAttr(*known))
                : replace(b, createReshape(b, entry.getLoc(), entry, {})));
    }
    return entries;
  }

  OpBuilder b;
  DenseSet<Value> unforeseen;
  function_ref<Value(OpBuilder &, Value)> replace;
  DenseMap<Value, SmallVector<Value>> replaced;
};
} // namespace

LogicalResult
replaceFoundSizes(Block &block,
                  function_ref<Value(OpBuilder &, Value)> replace) {
  SizeReplacer replacer(block, replace);
  for (OpOperand *operand : listFoundSizes(block))
    if (failed(replacer.rebuild(*operand)))
      return failure();
  return success();
}

} // namespace qopt::qnn
