#include "dialects/qnn/QnnOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace qopt::qnn {

static bool haveSameElements(ValueRange first, ValueRange second) {
  return llvm::equal(first, second, [](Value a, Value b) {
    return getElementTypeOrSelf(a) == getElementTypeOrSelf(b);
  });
}

FailureOr<Shapes> ChooseOp::inferShapes() {
  if (getOutputs().empty() || !haveSameElements(getIfTrue(), getOutputs()) ||
      !haveSameElements(getIfFalse(), getOutputs()))
    return emitOpError("needs branches with the same kinds of results");
  Shapes shapes;
  for (auto [yes, no] : llvm::zip(getIfTrue(), getIfFalse())) {
    Shape &shape = shapes.emplace_back(getTensorType(yes).getShape());
    ArrayRef<int64_t> other = getTensorType(no).getShape();
    if (shape.size() != other.size())
      return emitOpError() << "has branches that differ in rank: "
                           << formatShape(shape) << " and "
                           << formatShape(other);
    for (auto [size, otherSize] : llvm::zip(shape, other))
      size = size == otherSize ? size : ShapedType::kDynamic;
  }
  return shapes;
}

FailureOr<Shape> LoopBeginOp::inferShape() {
  ArrayRef<int64_t> first = getInput().getType().getShape();
  if (!llvm::equal(first, getType().getShape(), [](int64_t size, int64_t own) {
        return size == own || ShapedType::isDynamic(own);
      }))
    return emitOpError() << "cannot start " << formatShape(getType().getShape())
                         << " from " << formatShape(first);
  return Shape(getType().getShape());
}

FailureOr<Shapes> LoopEndOp::inferShapes() {
  SmallVector<Value> sources = getNext();
  llvm::append_range(sources, getStacked());
  if (getCarried().empty() || !haveSameElements(getCarried(), getNext()) ||
      !haveSameElements(sources, getOutputs()))
    return emitOpError("needs a next value and a result of the same kind for "
                       "each carried tensor");
  Shapes shapes;
  for (auto [carried, next] : llvm::zip(getCarried(), getNext())) {
    if (!carried.getDefiningOp<LoopBeginOp>())
      return emitOpError("can only carry the results of qnn.loop_begin");
    ArrayRef<int64_t> after = getTensorType(next).getShape();
    if (failed(verifyCompatibleShape(
            shapes.emplace_back(getTensorType(carried).getShape()), after)))
      return emitOpError() << "turns a tensor of shape "
                           << formatShape(shapes.back()) << " into "
                           << formatShape(after);
  }
  for (Value part : getStacked())
    llvm::append_range(shapes.emplace_back(1, ShapedType::kDynamic),
                       getTensorType(part).getShape());
  return shapes;
}

FailureOr<Shape> RequireOp::inferShape() {
  if (getKnownNumbers(getCondition()).front() == 0)
    return emitError(getMessage());
  return Shape(getInput().getType().getShape());
}

OpFoldResult RequireOp::fold(FoldAdaptor) {
  return std::abs(getKnownNumbers(getCondition()).front()) == 1 &&
                 getInput().getType() == getType()
             ? getInput()
             : OpFoldResult();
}

} // namespace qopt::qnn
