#include "dialects/qnn/QnnOps.h"

using namespace mlir;

namespace qopt::qnn {

template <typename Op>
static Window getSlidingWindow(Op op) {
  return {op.getWindow(),    op.getChannelsFirst(), op.getStrides(),
          op.getDilations(), op.getPads(),          op.getCeilMode()};
}

static FailureOr<Shape> inferSlidingShape(WindowOpInterface op) {
  Window window = op.getGeometry();
  if (ShapedType::isDynamicShape(window.sizes))
    return op.emitOpError("needs positive window sizes");
  FailureOr<Shape> shape = window.inferShape(op);
  if (failed(shape))
    return failure();
  for (int64_t i : llvm::seq(window.getRank()))
    if (std::max(window.padsBefore[i], window.padsAfter[i]) >=
        window.getExtent(i))
      return op.emitOpError("has a window that lies wholly in the padding");
  return shape;
}

static Window getGlobalWindow(Value input, bool channelsFirst) {
  ArrayRef<int64_t> shape = getTensorType(input).getShape();
  if (shape.size() < 2)
    return {{}, channelsFirst};
  return {shape.slice(channelsFirst ? 2 : 1, shape.size() - 2), channelsFirst};
}

static FailureOr<Shape> inferGlobalShape(WindowOpInterface op) {
  Window window = op.getGeometry();
  FailureOr<Shape> shape = window.inferShape(op);
  if (succeeded(shape))
    std::fill_n(shape->begin() + window.getSpatialAxis(0), window.getRank(), 1);
  return shape;
}

bool averagesInIntegers(Operation *pool) {
  Type type = getTensorType(pool->getResult(0)).getElementType();
  return type == getTensorType(pool->getOperand(0)).getElementType() &&
         QuantParams::of(type).width > 8;
}

Window MaxPoolOp::getGeometry() { return getSlidingWindow(*this); }
FailureOr<Shape> MaxPoolOp::inferShape() { return inferSlidingShape(*this); }

std::optional<double> MaxPoolOp::getNeutralFill() {
  // Ceil mode drops a window that starts in padding, but not one in data.
  if (getCeilMode())
    return std::nullopt;
  return getStorageLimits(getType()).first;
}

Window AveragePoolOp::getGeometry() { return getSlidingWindow(*this); }
FailureOr<Shape> AveragePoolOp::inferShape() {
  return inferSlidingShape(*this);
}

std::optional<double> AveragePoolOp::getNeutralFill() {
  if (getCeilMode() || !getCountPads())
    return std::nullopt;
  return isQuantized(getType()) ? QuantParams::of(getInput()).getZeroPoint()
                                : 0;
}

Window GlobalMaxPoolOp::getGeometry() {
  return getGlobalWindow(getInput(), getChannelsFirst());
}
FailureOr<Shape> GlobalMaxPoolOp::inferShape() {
  return inferGlobalShape(*this);
}

Window GlobalAveragePoolOp::getGeometry() {
  return getGlobalWindow(getInput(), getChannelsFirst());
}
FailureOr<Shape> GlobalAveragePoolOp::inferShape() {
  return inferGlobalShape(*this);
}

} // namespace qopt::qnn
