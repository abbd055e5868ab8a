#include "dialects/qnn/Builders.h"

#include "dialects/qnn/Annotations.h"

using namespace mlir;

namespace qopt::qnn {

Value createConstant(OpBuilder &builder, Location loc, ElementsAttr elements) {
  return ConstantOp::create(builder, loc, elements.getType(), elements);
}

Value createScalar(OpBuilder &builder, Location loc, float value) {
  auto type = RankedTensorType::get({}, builder.getF32Type());
  return createConstant(builder, loc, DenseElementsAttr::get(type, value));
}

Value createConcat(OpBuilder &builder, Location loc, ValueRange inputs,
                   int64_t axis) {
  return createWithElementType<ConcatOp>(
      builder, loc, getTensorType(inputs.front()).getElementType(), inputs,
      axis);
}

Value createTranspose(OpBuilder &builder, Location loc, Value input,
                      ArrayRef<int64_t> permutation) {
  return builder.createOrFold<TransposeOp>(
      loc, permuteType(getTensorType(input), permutation), input, permutation);
}

Value swapLastAxes(OpBuilder &builder, Location loc, Value input) {
  auto order = llvm::to_vector(llvm::seq(getTensorType(input).getRank()));
  std::swap(order.end()[-1], order.end()[-2]);
  return createTranspose(builder, loc, input, order);
}

Value createReshape(OpBuilder &builder, Location loc, Value input,
                    ArrayRef<int64_t> shape) {
  Type element = getTensorType(input).getElementType();
  if (isPerAxis(element)) {
    QuantParams params = QuantParams::of(element);
    params.axis = llvm::max_element(shape) - shape.begin();
    element = params.toType(builder.getContext());
  }
  return builder.createOrFold<ReshapeOp>(
      loc, RankedTensorType::get(shape, element), input);
}

Value alignWithAxis(OpBuilder &builder, Location loc, Value vector,
                    int64_t axis, int64_t rank) {
  Shape shape(rank - axis, 1);
  shape[0] = getTensorType(vector).getDimSize(0);
  return createReshape(builder, loc, vector, shape);
}

Value convertElements(OpBuilder &builder, Location loc, Value input,
                      Type elementType) {
  RankedTensorType type = getTensorType(input).clone(elementType);
  if (type == input.getType())
    return input;
  if (!isQuantized(input.getType()))
    return QuantizeOp::create(builder, loc, type, input);
  if (!isQuantized(type))
    return DequantizeOp::create(builder, loc, type, input);
  return RequantizeOp::create(builder, loc, type, input);
}

Value changeResultType(OpBuilder &builder, Operation *op, Type type,
                       function_ref<Value(Value)> convert) {
  assert(op->getNumResults() == 1 && "use changeType on each result");
  return changeType(builder, op->getResult(0), type, convert);
}

Value changeType(OpBuilder &builder, Value result, Type type,
                 function_ref<Value(Value)> convert) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  result.setType(type);
  builder.setInsertionPointAfterValue(result);
  Value converted = convert(result);
  for (OpOperand *use : uses)
    use->set(converted);
  return converted;
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

AddOp detachBias(OpBuilder &builder, BiasOpInterface op) {
  auto contraction = cast<ContractionOpInterface>(*op);
  Value bias = contraction.getBias();
  RankedTensorType type = getTensorType(contraction.getResult());
  RankedTensorType sumType =
      isQuantized(type)
          ? type.clone(
                getAccumulatorParams(contraction).toType(op.getContext()))
          : type;
  op.getBiasMutable().clear();
  Value sum = changeResultType(builder, op, sumType, [&](Value product) {
    return AddOp::create(builder, op.getLoc(), type, product,
                         alignWithAxis(builder, op.getLoc(), bias,
                                       contraction.getAxes().result,
                                       type.getRank()));
  });
  moveIdentity(contraction.getResult(), sum);
  return sum.getDefiningOp<AddOp>();
}

bool isChannelwise(Value operand, Value target, int64_t axis) {
  ArrayRef<int64_t> shape = getTensorType(operand).getShape();
  RankedTensorType targetType = getTensorType(target);
  int64_t offset = targetType.getRank() - static_cast<int64_t>(shape.size());
  return offset >= 0 && llvm::all_of(llvm::enumerate(shape), [&](auto dim) {
           return dim.value() == 1 ||
                  (static_cast<int64_t>(dim.index()) + offset == axis &&
                   !ShapedType::isDynamic(dim.value()) &&
                   dim.value() == targetType.getDimSize(axis));
         });
}

Value getBiasOperand(AddOp add) {
  return getConstant(add.getRhs()) ? add.getRhs() : add.getLhs();
}

AddOp findBiasAdd(ContractionOpInterface layer) {
  Value result = layer.getResult();
  if (layer.getBias() || !result.hasOneUse())
    return nullptr;
  auto add = dyn_cast<AddOp>(*result.user_begin());
  bool fits =
      add && add.getType() == result.getType() &&
      getConstant(getBiasOperand(add)) &&
      isChannelwise(getBiasOperand(add), result, layer.getAxes().result);
  return fits ? add : nullptr;
}

} // namespace qopt::qnn
