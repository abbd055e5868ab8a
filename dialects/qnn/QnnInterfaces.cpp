#include "dialects/qnn/QnnInterfaces.h"
#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Limits.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

#include "dialects/qnn/QnnInterfaces.cpp.inc"

namespace qopt::qnn {

std::string formatShape(ArrayRef<int64_t> shape) {
  auto format = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return shape.empty() ? "scalar"
                       : llvm::join(llvm::map_to_vector(shape, format), "x");
}

std::optional<int64_t> mergeDims(int64_t a, int64_t b) {
  if (ShapedType::isDynamic(a) || a == b)
    return b;
  if (ShapedType::isDynamic(b))
    return a;
  return std::nullopt;
}

LogicalResult verifyAxes(Operation *op, ArrayRef<int64_t> axes, int64_t rank) {
  for (int64_t axis : axes) {
    if (axis < 0 || axis >= rank)
      return op->emitOpError() << "has axis " << axis << ", but rank " << rank;
    if (llvm::count(axes, axis) > 1)
      return op->emitOpError() << "lists axis " << axis << " twice";
  }
  return success();
}

Shape moveAxes(ArrayRef<int64_t> axes, ArrayRef<int64_t> permutation) {
  return llvm::map_to_vector(axes, [&](int64_t axis) -> int64_t {
    return llvm::find(permutation, axis) - permutation.begin();
  });
}

LogicalResult verifyStoredValue(Operation *op, StringRef name,
                                const APFloat &value) {
  auto [min, max] = getStorageLimits(op->getResult(0).getType());
  double real = value.convertToDouble();
  if (value.isInteger() && real >= min && real <= max)
    return success();
  return op->emitOpError() << "needs '" << name
                           << "' to be an integer that its result can store";
}

FailureOr<Shape> inferBroadcastShape(Operation *op) {
  Shape shape;
  for (Value operand : op->getOperands()) {
    ArrayRef<int64_t> next = getTensorType(operand).getShape();
    Shape merged;
    if (!OpTrait::util::getBroadcastedShape(shape, next, merged))
      return op->emitOpError() << "cannot broadcast " << formatShape(shape)
                               << " with " << formatShape(next);
    shape = merged;
  }
  return shape;
}

static LogicalResult verifyScales(Operation *op, Value value) {
  RankedTensorType type = getTensorType(value);
  if (!isSupportedQuantizedType(type.getElementType()))
    return success();
  QuantParams params = QuantParams::of(type);
  // Upstream's parser lets NaN pass, and its bytecode reader anything.
  for (double scale : params.scales) {
    if (scale > 0 && std::isfinite(scale))
      continue;
    InFlightDiagnostic error = op->emitOpError("has the scale ") << scale;
    if (StringAttr name = getTensorName(value))
      error << " for tensor '" << name.getValue() << "'";
    return error << ", but a scale must be positive and finite";
  }
  if (!params.axis)
    return success();
  int64_t axis = *params.axis;
  if (axis >= type.getRank() ||
      type.getDimSize(axis) != static_cast<int64_t>(params.getNumChannels()))
    return op->emitOpError()
           << "has " << params.getNumChannels() << " scales for axis " << axis
           << " of a " << formatShape(type.getShape()) << " tensor";
  return success();
}

LogicalResult verifyInferredShape(Operation *op) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    std::string excess = describeExcess(getTensorType(value).getShape());
    if (!excess.empty())
      return op->emitOpError() << "has a tensor of " << excess;
    if (failed(verifyScales(op, value)))
      return failure();
  }
  FailureOr<Shapes> shapes = cast<ShapeInferenceOpInterface>(op).inferShapes();
  if (failed(shapes))
    return failure();
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), *shapes)) {
    ArrayRef<int64_t> declared = getTensorType(result).getShape();
    if (failed(verifyCompatibleShape(shape, declared)))
      return op->emitOpError() << "has result shape " << formatShape(declared)
                               << ", expected " << formatShape(shape);
  }
  return success();
}

LogicalResult updateShape(Operation *op) {
  FailureOr<Shapes> shapes = cast<ShapeInferenceOpInterface>(op).inferShapes();
  if (failed(shapes))
    return failure();
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), *shapes)) {
    if (std::string excess = describeExcess(shape); !excess.empty())
      return op->emitOpError() << "has a result of " << excess;
    result.setType(getTensorType(result).clone(shape));
  }
  return success();
}

bool hasSameOrAllQuantizedElements(Operation *op) {
  Type result = getElementTypeOrSelf(op->getResult(0));
  return llvm::all_of(op->getOperandTypes(), [&](Type type) {
    return isQuantized(result) ? isQuantized(type)
                               : getElementTypeOrSelf(type) == result;
  });
}

bool hasPerAxisElements(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isPerAxis) ||
         llvm::any_of(op->getResultTypes(), isPerAxis);
}

bool hasAlignedScales(Operation *op) {
  RankedTensorType result = getTensorType(op->getResult(0));
  if (!isQuantized(result))
    return true;
  bool adds = isa<ElementwiseOpInterface>(op);
  if (adds && !QuantParams::of(result).isAccumulator())
    return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    RankedTensorType type = getTensorType(operand);
    if (!adds)
      return type.getElementType() == result.getElementType();
    return QuantParams::of(type).isAccumulator() &&
           haveSameScales(type, result);
  });
}

QuantizationRule getQuantizationRule(Operation *op) {
  auto quantizable = dyn_cast<QuantizableOpInterface>(op);
  return quantizable ? quantizable.getQuantizationRule()
                     : QuantizationRule::StaysFloat;
}

} // namespace qopt::qnn
