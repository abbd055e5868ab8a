#include "dialects/qnn/QnnOps.h"

using namespace mlir;

namespace qopt::qnn {

FailureOr<Shape> ConstantOp::inferShape() {
  return Shape(getValue().getShapedType().getShape());
}

LogicalResult ConstantOp::verify() {
  ElementsAttr value = getValue();
  if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(value))
    return emitOpError("needs a dense or dense_resource value");
  RankedTensorType expected = getType();
  if (isQuantized(expected))
    expected = expected.clone(getStorageType(expected));
  if (value.getType() != expected || !expected.hasStaticShape())
    return emitOpError() << "has a value of type " << value.getType()
                         << ", expected " << expected;
  if (isa<DenseResourceElementsAttr>(value) &&
      getRawBytes(value).size() != getByteSize(expected))
    return emitOpError() << "has a resource of " << getRawBytes(value).size()
                         << " bytes, expected " << getByteSize(expected);
  return success();
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

FailureOr<Shape> ShapeOfOp::inferShape() {
  return Shape{getInput().getType().getRank()};
}

OpFoldResult ShapeOfOp::fold(FoldAdaptor) {
  auto result = cast<RankedTensorType>(getType());
  if (!getInput().getType().hasStaticShape() || !result.hasStaticShape())
    return {};
  return DenseElementsAttr::get(result, getInput().getType().getShape());
}

FailureOr<Shape> RequantizeOp::inferShape() {
  return inferBroadcastShape(*this);
}

LogicalResult RequantizeOp::verify() {
  std::optional<int64_t> from = QuantParams::of(getInput()).axis;
  std::optional<int64_t> to = QuantParams::of(getResult()).axis;
  if (from && to && *from != *to)
    return emitOpError() << "cannot move scales from axis " << *from
                         << " to axis " << *to;
  return success();
}

OpFoldResult RequantizeOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

} // namespace qopt::qnn
