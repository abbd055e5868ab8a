#include "dialects/qnn/QnnOps.h"

using namespace mlir;

namespace qopt::qnn {

FailureOr<Shape> inferReducedShape(Operation *op, ArrayRef<int64_t> axes) {
  RankedTensorType input = getTensorType(op->getOperand(0));
  if (failed(verifyAxes(op, axes, input.getRank())))
    return failure();
  Shape shape(input.getShape());
  for (int64_t axis : axes)
    shape[axis] = 1;
  return shape;
}

std::optional<int64_t> countReduced(Value input, ArrayRef<int64_t> axes) {
  Shape sizes;
  for (int64_t axis : axes)
    sizes.push_back(getTensorType(input).getDimSize(axis));
  if (ShapedType::isDynamicShape(sizes))
    return std::nullopt;
  return ShapedType::getNumElements(sizes);
}

LogicalResult ReduceSumOp::verify() {
  if (isQuantized(getType()) && !QuantParams::of(getType()).isAccumulator())
    return emitOpError("needs 32 bits with no zero point");
  return success();
}

FailureOr<Shape> inferIndexShape(Operation *op, int64_t axis) {
  FailureOr<Shape> shape = inferReducedShape(op, axis);
  if (succeeded(shape) &&
      getTensorType(op->getOperand(0)).getDimSize(axis) == 0)
    return op->emitOpError("has no elements along its axis");
  return shape;
}

} // namespace qopt::qnn
