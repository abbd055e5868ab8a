#include "dialects/qnn/QnnOps.h"

using namespace mlir;

namespace qopt::qnn {

FailureOr<Shapes> TopKOp::inferShapes() {
  Shape shape(getInput().getType().getShape());
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxes(*this, axis, getInput().getType().getRank())))
    return failure();
  if (getK().getType().getDimSize(0) != 1)
    return emitOpError("needs one number for k");
  std::optional<Shape> known = getKnownIntegers(getK());
  int64_t k = known ? known->front() : ShapedType::kDynamic;
  if (known &&
      (k < 0 || (!ShapedType::isDynamic(shape[axis]) && k > shape[axis])))
    return emitOpError() << "cannot take " << k
                         << " values from an axis of size "
                         << formatShape(shape[axis]);
  shape[axis] = k;
  return Shapes(2, shape);
}

void TopKOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxis(moveAxes(getAxisAttr().getInt(), permutation)[0]);
}

} // namespace qopt::qnn
