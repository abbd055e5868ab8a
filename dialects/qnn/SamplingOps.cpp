#include "dialects/qnn/QnnOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace qopt::qnn {

FailureOr<Shape> GridSampleOp::inferShape() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> grid = getGrid().getType().getShape();
  int64_t axes = getInput().getType().getRank() - 2;
  if (axes < 1 || axes > 3 || grid.size() != input.size() ||
      !mergeDims(grid.back(), axes) || !mergeDims(grid[0], input[0]) ||
      llvm::is_contained(input.drop_front(2), 0))
    return emitOpError() << "has a grid of shape " << formatShape(grid)
                         << " for an input of shape " << formatShape(input);
  Shape shape = {*mergeDims(grid[0], input[0]), input[1]};
  llvm::append_range(shape, grid.slice(1, axes));
  return shape;
}

FailureOr<Shape> RoiAlignOp::inferShape() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> boxes = getBoxes().getType().getShape();
  int64_t images = getImages().getType().getDimSize(0);
  if (failed(verifyCompatibleShape(boxes, {images, 4})))
    return emitOpError() << "has boxes of shape " << formatShape(boxes)
                         << ", expected " << formatShape({images, 4});
  if (llvm::is_contained(input, 0))
    return emitOpError("has an empty image");
  return Shape{*mergeDims(boxes[0], images), input[1], getHeightAttr().getInt(),
               getWidthAttr().getInt()};
}

} // namespace qopt::qnn
