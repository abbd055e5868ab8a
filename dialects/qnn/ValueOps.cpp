#include "dialects/qnn/Nibbles.h"
#include "dialects/qnn/QnnOps.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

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

/// Bytecode has the value itself, or else `[type, packed bytes]`.
void ConstantOp::writeProperties(DialectBytecodeWriter &writer) {
  std::optional<std::string> packed = packConstant(getValue(), getType());
  if (!packed)
    return writer.writeAttribute(getValue());
  Builder b(getContext());
  writer.writeAttribute(b.getArrayAttr(
      {TypeAttr::get(getType()),
       b.getDenseI8ArrayAttr({reinterpret_cast<const int8_t *>(packed->data()),
                              packed->size()})}));
}

LogicalResult ConstantOp::readProperties(DialectBytecodeReader &reader,
                                         OperationState &state) {
  Attribute written;
  if (failed(reader.readAttribute(written)))
    return failure();
  ElementsAttr &value = state.getOrAddProperties<Properties>().value;
  if ((value = dyn_cast<ElementsAttr>(written)))
    return success();
  auto parts = dyn_cast<ArrayAttr>(written);
  if (!parts || parts.size() != 2 || !isa<TypeAttr>(parts[0]) ||
      !isa<DenseI8ArrayAttr>(parts[1]))
    return reader.emitError("a constant has neither elements nor packed data");
  ArrayRef<char> packed = cast<DenseArrayAttr>(parts[1]).getRawData();
  value = unpackConstant({packed.data(), packed.size()},
                         cast<TypeAttr>(parts[0]).getValue(),
                         [&] { return reader.emitError(); });
  return success(value != nullptr);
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

LogicalResult ReinterpretOp::verify() {
  if (getStorageLimits(getInput().getType()) != getStorageLimits(getType()) ||
      getStorageType(getInput().getType()) != getStorageType(getType()))
    return emitOpError("needs two types with the same storage");
  return success();
}

OpFoldResult ReinterpretOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto elements = dyn_cast_if_present<ElementsAttr>(adaptor.getInput());
  if (elements && getType().hasStaticShape())
    return retypeElements(elements,
                          isQuantized(getType())
                              ? getType().clone(getStorageType(getType()))
                              : getType());
  auto producer = getInput().getDefiningOp<ReinterpretOp>();
  if (!producer)
    return {};
  if (producer.getInput().getType() == getType())
    return producer.getInput();
  getInputMutable().assign(producer.getInput());
  return getResult();
}

FailureOr<Shape> RequantizeOp::inferShape() {
  return inferBroadcastShape(*this);
}

LogicalResult verifyScalesStayOnAxis(Operation *op) {
  std::optional<int64_t> from = QuantParams::of(op->getOperand(0)).axis;
  std::optional<int64_t> to = QuantParams::of(op->getResult(0)).axis;
  if (from && to && *from != *to)
    return op->emitOpError()
           << "cannot move scales from axis " << *from << " to axis " << *to;
  return success();
}

LogicalResult RequantizeOp::verify() { return verifyScalesStayOnAxis(*this); }

OpFoldResult RequantizeOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

} // namespace qopt::qnn
