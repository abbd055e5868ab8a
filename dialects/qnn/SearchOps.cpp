#include "dialects/qnn/QnnOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace qopt::qnn {

static int64_t multiplyDims(ArrayRef<int64_t> sizes) {
  if (llvm::is_contained(sizes, 0))
    return 0;
  return ShapedType::isDynamicShape(sizes) ? ShapedType::kDynamic
                                           : ShapedType::getNumElements(sizes);
}

FailureOr<Shape> NonZeroOp::inferShape() {
  RankedTensorType input = getInput().getType();
  if (input.getRank() == 0)
    return emitOpError("needs an input of rank 1 or more");
  return Shape{input.getRank(), getPadded() ? multiplyDims(input.getShape())
                                            : ShapedType::kDynamic};
}

std::optional<int64_t> SuppressOp::findRoom() {
  // A larger limit is likely to stand for none.
  constexpr int64_t kLikelyBoxes = 4096;
  std::optional<Shape> limit = getConstantIntegers(getLimit());
  if (!limit || limit->front() > kLikelyBoxes)
    return std::nullopt;
  return std::max<int64_t>(limit->front(), 1);
}

FailureOr<Shape> SuppressOp::inferShape() {
  Shape scores(getScores().getType().getShape());
  ArrayRef<int64_t> boxes = getBoxes().getType().getShape();
  if (failed(verifyCompatibleShape(boxes, {scores[0], scores[2], 4})))
    return emitOpError() << "has boxes of shape " << formatShape(boxes)
                         << " for scores of shape " << formatShape(scores);
  scores[2] = findRoom().value_or(scores[2]);
  return Shape{getPadded() ? multiplyDims(scores) : ShapedType::kDynamic, 3};
}

} // namespace qopt::qnn
