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

/// The shape of what the indices of `op` address, one element each.
static FailureOr<Shape> inferElements(Operation *op, int64_t axis) {
  RankedTensorType type = getTensorType(op->getOperand(0));
  ArrayRef<int64_t> input = type.getShape();
  ArrayRef<int64_t> indices = getTensorType(op->getOperand(1)).getShape();
  if (failed(verifyAxes(op, axis, type.getRank())) ||
      failed(verifyIndices(op, input[axis])))
    return failure();
  bool fits = input.size() == indices.size();
  for (int64_t i = 0; fits && i < type.getRank(); ++i)
    fits =
        i == axis || ShapedType::isDynamic(input[i]) || indices[i] <= input[i];
  if (!fits)
    return op->emitOpError() << "has indices of shape " << formatShape(indices)
                             << " for an input of shape " << formatShape(input);
  return Shape(indices);
}

/// The same, for tuples of indices.
static FailureOr<Shape> inferSlices(Operation *op, size_t batch) {
  ArrayRef<int64_t> input = getTensorType(op->getOperand(0)).getShape();
  ArrayRef<int64_t> indices = getTensorType(op->getOperand(1)).getShape();
  bool fits = batch < std::min(input.size(), indices.size()) &&
              indices.back() >= 1 && batch + indices.back() <= input.size();
  for (size_t i = 0; fits && i < batch; ++i)
    fits = mergeDims(input[i], indices[i]).has_value();
  if (!fits)
    return op->emitOpError() << "has indices of shape " << formatShape(indices)
                             << " for an input of shape " << formatShape(input);
  if (failed(verifyIndices(op, input.slice(batch, indices.back()))))
    return failure();
  Shape shape(indices.drop_back());
  llvm::append_range(shape, input.drop_front(batch + indices.back()));
  return shape;
}

FailureOr<Shape> GatherElementsOp::inferShape() {
  return inferElements(*this, getAxisAttr().getInt());
}

FailureOr<Shape> GatherNdOp::inferShape() {
  return inferSlices(*this, getBatchDims());
}

static FailureOr<Shape> inferScattered(Operation *op,
                                       const FailureOr<Shape> &addressed) {
  ArrayRef<int64_t> updates = getTensorType(op->getOperand(2)).getShape();
  if (failed(addressed))
    return failure();
  if (failed(verifyCompatibleShape(updates, *addressed)))
    return op->emitOpError() << "has updates of shape " << formatShape(updates)
                             << ", expected " << formatShape(*addressed);
  return Shape(getTensorType(op->getOperand(0)).getShape());
}

FailureOr<Shape> ScatterElementsOp::inferShape() {
  return inferScattered(*this, inferElements(*this, getAxisAttr().getInt()));
}

FailureOr<Shape> ScatterNdOp::inferShape() {
  return inferScattered(*this, inferSlices(*this, 0));
}

} // namespace qopt::qnn
