#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Softmax.h"

using namespace mlir;

namespace qopt::qnn {

static bool divides(int64_t part, int64_t whole) {
  return part > 0 && whole > 0 && whole % part == 0;
}

FailureOr<Shape> AttentionOp::inferShape() {
  ArrayRef<int64_t> query = getQuery().getType().getShape();
  ArrayRef<int64_t> key = getKey().getType().getShape();
  ArrayRef<int64_t> value = getValue().getType().getShape();
  if (query.size() < 2 || key.size() != query.size() ||
      value.size() != query.size() || !mergeDims(query.back(), key.back()) ||
      !mergeDims(key.end()[-2], value.end()[-2]))
    return emitOpError() << "needs shapes ...xMxD, ...xNxD and ...xNxE, not "
                         << formatShape(query) << ", " << formatShape(key)
                         << " and " << formatShape(value);
  Shape shape(query);
  for (size_t axis : llvm::seq(shape.size() - 2)) {
    for (int64_t size : {key[axis], value[axis]}) {
      std::optional<int64_t> merged = mergeDims(shape[axis], size);
      if (size == 1 || divides(size, shape[axis]))
        continue;
      if (shape[axis] == 1 || divides(shape[axis], size))
        merged = size;
      if (!merged)
        return emitOpError() << "has " << shape[axis] << " and " << size
                             << " entries on axis " << axis;
      shape[axis] = *merged;
    }
  }
  shape.back() = key.end()[-2];
  for (Value mask : getMasks()) {
    ArrayRef<int64_t> sizes = getTensorType(mask).getShape();
    if (sizes.size() > shape.size() ||
        !llvm::equal(sizes, ArrayRef(shape).take_back(sizes.size()),
                     [](int64_t size, int64_t whole) {
                       return size == 1 || mergeDims(size, whole);
                     }))
      return emitOpError() << "cannot broadcast a mask of shape "
                           << formatShape(sizes) << " to scores of shape "
                           << formatShape(shape);
  }
  shape.back() = value.back();
  return shape;
}

bool AttentionOp::suitsWeights(Type type) {
  if (!isSupportedQuantizedType(type) || isPerAxis(type))
    return false;
  QuantParams params = QuantParams::of(type);
  return std::rint(1 / params.getScale()) <=
         static_cast<double>(params.max - params.getZeroPoint());
}

bool AttentionOp::suitsProduct(Type lhs, Type rhs, int64_t depth) {
  QuantParams left = QuantParams::of(lhs), right = QuantParams::of(rhs);
  if (left.axis || right.axis)
    return false;
  if (left.width <= 8 && right.width <= 8)
    return true;
  auto isWord = [](const QuantParams &params) {
    return params.width == 16 && params.isSigned && params.getZeroPoint() == 0;
  };
  return isWord(left) && isWord(right) && depth > 0 &&
         std::max(-left.min, left.max) * std::max(-right.min, right.max) <=
             INT32_MAX / depth;
}

LogicalResult AttentionOp::verify() {
  if (isQuantized(getQuery().getType()) != isQuantized(getKey().getType()))
    return emitOpError("needs a query and a key that are both quantized, or "
                       "both float");
  if (isQuantized(getValue().getType()) != getWeightsType().has_value() ||
      (getWeightsType() && !suitsWeights(*getWeightsType())))
    return emitOpError("needs, with a quantized value only, a 'weights_type' "
                       "that holds 0 and 1");
  ArrayRef<int64_t> key = getKey().getType().getShape();
  if ((isQuantized(getKey().getType()) &&
       !suitsProduct(getQuery().getType(), getKey().getType(), key.back())) ||
      (getWeightsType() &&
       !suitsProduct(*getWeightsType(), getValue().getType(), key.end()[-2])))
    return emitOpError("takes quantized operands of at most 8 bits, or of 16 "
                       "whose sums fit 32 bits");
  return success();
}

/// Repeats the entries of each leading axis that is a divisor of `whole`'s.
static Value repeatGroups(OpBuilder &b, Location loc, Value operand,
                          ArrayRef<int64_t> whole) {
  for (auto [axis, count] : llvm::enumerate(whole.drop_back(2))) {
    int64_t size = getTensorType(operand).getDimSize(axis);
    if (size == count || !divides(size, count))
      continue;
    Shape indices;
    for (int64_t i : llvm::seq(count))
      indices.push_back(i / (count / size));
    operand = create<GatherOp>(
        b, loc, operand, createConstant(b, loc, b.getI64TensorAttr(indices)),
        axis);
  }
  return operand;
}

static Value createRealProduct(OpBuilder &b, Location loc, Value lhs,
                               Value rhs) {
  // Other kernels have no 16-bit products.
  if (isQuantized(lhs.getType()) && QuantParams::of(lhs).width > 8)
    for (Value *operand : {&lhs, &rhs})
      *operand = convertElements(b, loc, *operand, b.getF32Type());
  Value product = create<MatMulOp>(b, loc, lhs, rhs);
  if (isQuantized(product.getType()))
    product.setType(getTensorType(product).clone(
        getAccumulatorParams(product.getDefiningOp<ContractionOpInterface>())
            .toType(b.getContext())));
  return convertElements(b, loc, product, b.getF32Type());
}

Value AttentionOp::decompose(OpBuilder &b) {
  Location loc = getLoc();
  auto repeat = [&](Value operand) {
    return repeatGroups(b, loc, operand, getType().getShape());
  };
  Value query = repeat(getQuery());
  Value scores =
      createRealProduct(b, loc, query, swapLastAxes(b, loc, repeat(getKey())));
  scores = qnn::create<MulOp>(
      b, loc, scores, createScalar(b, loc, getScale().convertToFloat()));
  for (Value mask : getMasks())
    scores = getTensorType(mask).getElementType().isF32()
                 ? qnn::create<AddOp>(b, loc, scores, mask)
                 : createWithElementType<WhereOp>(
                       b, loc, b.getF32Type(), mask, scores,
                       createScalar(b, loc, getHiddenScore()));

  auto guard = [&](Value x) {
    return getSafe() ? createNanGuard(b, loc, x) : x;
  };
  Value value = repeat(getValue());
  if (!getWeightsType())
    return createRealProduct(
        b, loc,
        guard(SoftmaxOp::create(b, loc, scores, getType().getRank() - 1)),
        value);
  auto [weights, total] = createUndividedSoftmax(b, loc, scores);
  Value sums = createRealProduct(
      b, loc, convertElements(b, loc, weights, *getWeightsType()), value);
  return guard(qnn::create<DivOp>(b, loc, sums, total));
}

} // namespace qopt::qnn
