#include "dialects/qnn/QnnOps.h"

using namespace mlir;

namespace qopt::qnn {

/// Constant indices address the axes of `sizes` in turn.
static LogicalResult verifyIndices(Operation *op, ArrayRef<int64_t> sizes) {
  Shape indices = getConstantIntegers(op->getOperand(1)).value_or(Shape());
  for (auto [i, index] : llvm::enumerate(indices)) {
    int64_t size = sizes[i % sizes.size()];
    if (!ShapedType::isDynamic(size) && (index < -size || index >= size))
      return op->emitOpError()
             << "has the index " << index << " for an axis of size " << size;
  }
  return success();
}

FailureOr<Shape> GatherOp::inferShape() {
  Shape shape(getInput().getType().getShape());
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxes(*this, axis, getInput().getType().getRank())) ||
      failed(verifyIndices(*this, shape[axis])))
    return failure();
  ArrayRef<int64_t> indices = getIndices().getType().getShape();
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(),
               indices.end());
  return shape;
}

OpFoldResult GatherOp::fold(FoldAdaptor) { return foldShapeArithmetic(*this); }

FailureOr<Shape> GatherElementsOp::inferShape() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> indices = getIndices().getType().getShape();
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxes(*this, axis, getInput().getType().getRank())) ||
      failed(verifyIndices(*this, input[axis])))
    return failure();
  bool fits = input.size() == indices.size();
  for (size_t i = 0; fits && i < input.size(); ++i)
    fits = i == getAxis() || ShapedType::isDynamic(input[i]) ||
           indices[i] <= input[i];
  if (!fits)
    return emitOpError() << "has indices of shape " << formatShape(indices)
                         << " for an input of shape " << formatShape(input);
  return Shape(indices);
}

FailureOr<Shape> GatherNdOp::inferShape() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> indices = getIndices().getType().getShape();
  size_t batch = getBatchDims();
  bool fits = batch < std::min(input.size(), indices.size()) &&
              indices.back() >= 1 && batch + indices.back() <= input.size();
  for (size_t i = 0; fits && i < batch; ++i)
    fits = mergeDims(input[i], indices[i]).has_value();
  if (!fits)
    return emitOpError() << "has indices of shape " << formatShape(indices)
                         << " for an input of shape " << formatShape(input);
  if (failed(verifyIndices(*this, input.slice(batch, indices.back()))))
    return failure();
  Shape shape(indices.drop_back());
  llvm::append_range(shape, input.drop_front(batch + indices.back()));
  return shape;
}

} // namespace qopt::qnn
