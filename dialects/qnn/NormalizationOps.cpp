#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace qopt::qnn {

FailureOr<Shape> BatchNormOp::inferShape() {
  RankedTensorType input = getInput().getType();
  if (failed(verifyAxes(*this, getAxisAttr().getInt(), input.getRank())))
    return failure();
  int64_t channels = input.getDimSize(getAxis());
  for (Value vector : getOperands().drop_front()) {
    ArrayRef<int64_t> shape = getTensorType(vector).getShape();
    if (shape.size() != 1 || !mergeDims(shape[0], channels))
      return emitOpError() << "has a parameter of shape " << formatShape(shape)
                           << " for " << formatShape(channels) << " channels";
  }
  return Shape(input.getShape());
}

void BatchNormOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxis(invertPermutationVector(permutation)[getAxis()]);
}

FailureOr<Shape> SoftmaxOp::inferShape() {
  RankedTensorType input = getInput().getType();
  if (failed(verifyAxes(*this, getAxisAttr().getInt(), input.getRank())))
    return failure();
  return Shape(input.getShape());
}

void SoftmaxOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxis(invertPermutationVector(permutation)[getAxis()]);
}

FailureOr<Shape> LayerNormOp::inferShape() {
  RankedTensorType input = getInput().getType();
  if (failed(verifyAxes(*this, getAxisAttr().getInt(), input.getRank())))
    return failure();
  FailureOr<Shape> shape = inferBroadcastShape(*this);
  if (succeeded(shape) &&
      failed(verifyCompatibleShape(*shape, input.getShape())))
    return emitOpError("has a scale or bias that is larger than its input");
  return shape;
}

} // namespace qopt::qnn
