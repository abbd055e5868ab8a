#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Traits.h"

using namespace mlir;

namespace qopt::qnn {

int64_t ContractionOpInterface::getReductionSize() {
  RankedTensorType weights = getTensorType(getWeights());
  ContractionAxes axes = getAxes();
  // Axes before the two channel axes are a matmul's batch.
  int64_t size = 1;
  for (int64_t axis : llvm::seq(std::min(axes.weightsInput, axes.weightsOutput),
                                weights.getRank()))
    size *= axis == axes.weightsOutput ? 1 : weights.getDimSize(axis);
  return size;
}

QuantParams getAccumulatorParams(ContractionOpInterface op) {
  double inputScale = QuantParams::of(op.getInput()).getScale();
  QuantParams weights = QuantParams::of(op.getWeights());
  QuantParams accumulator = QuantParams::perTensor(32, /*isSigned=*/true, 1);
  accumulator.scales = weights.scales;
  for (double &scale : accumulator.scales)
    scale = static_cast<float>(scale * inputScale);
  accumulator.zeroPoints.resize(weights.getNumChannels());
  if (weights.axis)
    accumulator.axis = op.getAxes().result;
  return accumulator;
}

bool returnsAccumulator(ContractionOpInterface op) {
  RankedTensorType type = getTensorType(op.getResult());
  Type accumulator = getAccumulatorParams(op).toType(op.getContext());
  return QuantParams::of(type).isAccumulator() &&
         haveSameScales(type, type.clone(accumulator));
}

/// Checks the channel counts, and returns that of the result.
static FailureOr<int64_t> inferChannels(ContractionOpInterface op) {
  ContractionAxes axes = op.getAxes();
  RankedTensorType weights = getTensorType(op.getWeights());
  int64_t inputs = getTensorType(op.getInput()).getDimSize(axes.input);
  int64_t perGroup = weights.getDimSize(axes.weightsInput);
  int64_t outputs = weights.getDimSize(axes.weightsOutput);
  int64_t groups = op.getNumGroups();
  if (groups < 1 || (!ShapedType::isDynamic(outputs) && outputs % groups != 0))
    return op.emitOpError() << "cannot split " << formatShape(outputs)
                            << " output channels into " << groups << " groups";
  if (!ShapedType::isDynamic(perGroup) && !mergeDims(inputs, perGroup * groups))
    return op.emitOpError()
           << "has " << inputs << " input channels, but weights for "
           << perGroup * groups;
  if (Value bias = op.getBias()) {
    ArrayRef<int64_t> shape = getTensorType(bias).getShape();
    if (shape.size() != 1 || !mergeDims(shape[0], outputs))
      return op.emitOpError() << "has a bias of shape " << formatShape(shape)
                              << " for " << formatShape(outputs) << " channels";
  }
  return outputs;
}

static LogicalResult verifyQuantization(ContractionOpInterface op) {
  if (!isQuantized(op.getInput().getType()))
    return success();
  QuantParams input = QuantParams::of(op.getInput());
  QuantParams weights = QuantParams::of(op.getWeights());
  QuantParams result = QuantParams::of(op.getResult());
  if (input.width > 16 || weights.width > 16)
    return op.emitOpError("needs an input and weights of at most 16 bits");
  if (input.axis)
    return op.emitOpError("needs an input with one scale per tensor");
  ContractionAxes axes = op.getAxes();
  if (weights.axis.value_or(axes.weightsOutput) != axes.weightsOutput ||
      result.axis.value_or(axes.result) != axes.result)
    return op.emitOpError("has per-axis scales off its output channels");
  return success();
}

//===----------------------------------------------------------------------===//
// ConvOp
//===----------------------------------------------------------------------===//

Window ConvOp::getGeometry() {
  ArrayRef<int64_t> weights = getWeights().getType().getShape();
  return {weights.slice(getChannelsFirst() ? 2 : 1, weights.size() - 2),
          getChannelsFirst(), getStrides(), getDilations(), getPads()};
}

ContractionAxes ConvOp::getAxes() {
  int64_t channels =
      getChannelsFirst() ? 1 : getInput().getType().getRank() - 1;
  return {channels, channels, 0, channels};
}

std::optional<double> ConvOp::getNeutralFill() {
  return isQuantized(getInput().getType())
             ? QuantParams::of(getInput()).getZeroPoint()
             : 0;
}

FailureOr<Shape> ConvOp::inferShape() {
  if (getWeights().getType().getRank() < 3)
    return emitOpError() << "has weights of rank "
                         << getWeights().getType().getRank()
                         << ", expected 3 to 5";
  FailureOr<Shape> shape = getGeometry().inferShape(*this);
  if (failed(shape))
    return failure();
  FailureOr<int64_t> channels = inferChannels(*this);
  if (failed(channels))
    return failure();
  (*shape)[getAxes().result] = *channels;
  return shape;
}

LogicalResult ConvOp::verify() { return verifyQuantization(*this); }

//===----------------------------------------------------------------------===//
// DenseOp
//===----------------------------------------------------------------------===//

ContractionAxes DenseOp::getAxes() {
  int64_t last = getInput().getType().getRank() - 1;
  return {last, 1, 0, last};
}

FailureOr<Shape> DenseOp::inferShape() {
  Shape shape(getInput().getType().getShape());
  if (shape.empty() || getWeights().getType().getRank() != 2)
    return emitOpError(
        "needs an input of rank 1 or more and weights of rank 2");
  FailureOr<int64_t> channels = inferChannels(*this);
  if (failed(channels))
    return failure();
  shape.back() = *channels;
  return shape;
}

LogicalResult DenseOp::verify() { return verifyQuantization(*this); }

//===----------------------------------------------------------------------===//
// MatMulOp
//===----------------------------------------------------------------------===//

ContractionAxes MatMulOp::getAxes() {
  int64_t lhs = getLhs().getType().getRank(),
          rhs = getRhs().getType().getRank();
  return {lhs - 1, rhs - 2, rhs - 1, std::max(lhs, rhs) - 1};
}

FailureOr<Shape> MatMulOp::inferShape() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape();
  ArrayRef<int64_t> rhs = getRhs().getType().getShape();
  if (lhs.size() < 2 || rhs.size() < 2)
    return emitOpError("needs operands of rank 2 or more");
  Shape shape;
  if (!mergeDims(lhs.back(), rhs[rhs.size() - 2]) ||
      !OpTrait::util::getBroadcastedShape(lhs.drop_back(2), rhs.drop_back(2),
                                          shape))
    return emitOpError() << "cannot multiply " << formatShape(lhs) << " by "
                         << formatShape(rhs);
  shape.append({lhs[lhs.size() - 2], rhs.back()});
  return shape;
}

LogicalResult MatMulOp::verify() { return verifyQuantization(*this); }

} // namespace qopt::qnn
