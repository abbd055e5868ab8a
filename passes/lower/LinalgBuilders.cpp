#include "passes/lower/LinalgBuilders.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/OpenSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;

Value buildI32(Builder &b, int64_t value) {
  return arith::ConstantOp::create(
      b, b.getI32IntegerAttr(static_cast<int32_t>(value)));
}

Value buildIndex(Builder &b, const Size &value) {
  return kernel::buildSize(b, value);
}

Value buildFromSize(Builder &b, const Size &size, Type type,
                    function_ref<Value(Builder &, Value)> convert) {
  return buildElementwise(b, {}, type, {}, [&](Builder &inner, ValueRange) {
    Value number = arith::IndexCastOp::create(inner, inner.getI64Type(),
                                              buildIndex(inner, size));
    return convert ? convert(inner, number)
                   : convertScalarToDtype(inner, inner.getLoc(), number, type,
                                          /*isUnsignedCast=*/false);
  });
}

SmallVector<Value> buildPosition(Builder &b, int64_t count) {
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t loop) -> Value {
    return linalg::IndexOp::create(b, loop);
  });
}

Value buildWidened(Builder &b, Value stored, bool isUnsigned, Value zeroPoint) {
  Value wide =
      convertScalarToDtype(b, b.getLoc(), stored, b.getI32Type(), isUnsigned);
  if (!zeroPoint || matchPattern(zeroPoint, m_Zero()))
    return wide;
  return arith::SubIOp::create(b, wide, zeroPoint);
}

Value buildEmpty(Builder &b, const Sizes &shape, Type element) {
  return tensor::EmptyOp::create(b, kernel::buildSizes(b, shape), element);
}

Value buildFilled(Builder &b, const Sizes &shape, Value scalar) {
  return linalg::FillOp::create(b, scalar,
                                buildEmpty(b, shape, scalar.getType()))
      .getResult(0);
}

static Value buildStaticReshape(Builder &b, Value input,
                                ArrayRef<int64_t> shape) {
  RankedTensorType type = getTensorType(input);
  // Goes through a vector, or through rank 0 if one side is a scalar.
  bool viaScalar = shape.empty() || type.getRank() == 0;
  qnn::Shape flat(viaScalar ? 0 : 1, type.getNumElements());
  auto groupAll = [&](size_t rank) {
    return SmallVector<ReassociationIndices>(
        flat.size(), llvm::to_vector<2>(llvm::seq<int64_t>(rank)));
  };
  if (type.getShape() != ArrayRef(flat))
    input = tensor::CollapseShapeOp::create(b, type.clone(flat), input,
                                            groupAll(type.getRank()));
  if (shape != ArrayRef(flat))
    input = tensor::ExpandShapeOp::create(b, type.clone(shape), input,
                                          groupAll(shape.size()));
  return input;
}

Value buildReshape(Builder &b, Value input, const Sizes &shape) {
  RankedTensorType type = getTensorType(input);
  if (getSizes(input) == shape)
    return input;
  if (type.hasStaticShape() && shape.areFixed())
    return buildStaticReshape(b, input, shape.toShape());
  return kernel::ReshapeOp::create(b, type.clone(shape.toShape()), input,
                                   qnn::writeSizes(b.getContext(), shape));
}

bool isReshape(Operation *op) {
  return isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         kernel::ReshapeOp>(op);
}

Value skipReshapes(Value value) {
  while (isReshape(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value buildTranspose(Builder &b, Value input, ArrayRef<int64_t> permutation) {
  RankedTensorType type = getTensorType(input);
  if (isIdentityPermutation(permutation))
    return input;
  // A generic, unlike linalg.transpose, fuses with its neighbours.
  return buildGeneric(
      b, input,
      buildEmpty(b, getSizes(input).permute(permutation),
                 type.getElementType()),
      {AffineMap::getPermutationMap(invertPermutationVector(permutation),
                                    b.getContext()),
       b.getMultiDimIdentityMap(type.getRank())},
      [](Builder &, ValueRange args) { return args[0]; });
}

std::optional<qnn::Shape> findNewAxes(Operation *op) {
  auto generic = dyn_cast_if_present<linalg::GenericOp>(op);
  if (!generic || !kernel::hasSizes(generic) ||
      !generic.isSingleInputOutput() || !generic.isSingleYieldOp() ||
      !generic.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;
  AffineMap map = generic.getIndexingMapsArray().front();
  if (!map.isPermutation())
    return std::nullopt;
  return llvm::map_to_vector(map.getResults(), [](AffineExpr loop) -> int64_t {
    return cast<AffineDimExpr>(loop).getPosition();
  });
}

Value transposeMatrices(Builder &b, Value matrices) {
  Sizes shape = getSizes(matrices);
  Value source = skipReshapes(matrices);
  if (getSizes(source).view().take_back(2) != shape.view().take_back(2))
    source = matrices;
  auto order = llvm::to_vector(llvm::seq(getTensorType(source).getRank()));
  std::swap(order.end()[-1], order.end()[-2]);
  return buildReshape(b, buildTranspose(b, source, order),
                      {shape[0], shape[2], shape[1]});
}

Value buildPad(Builder &b, Value input, const Sizes &low, const Sizes &high,
               Value fill) {
  if (llvm::all_of(llvm::concat<const Size>(low, high),
                   [](const Size &amount) { return amount == 0; }))
    return input;
  SmallVector<OpFoldResult> before = kernel::buildSizes(b, low);
  Sizes shape = getSizes(input);
  for (auto [size, first, last] : llvm::zip(shape, low, high))
    size += first + last;
  return tensor::PadOp::create(b, getTensorType(input).clone(shape.toShape()),
                               input, before, kernel::buildSizes(b, high),
                               fill);
}

Value buildSlice(Builder &b, Value input, const Sizes &offsets,
                 const Sizes &sizes, ArrayRef<int64_t> strides) {
  SmallVector<OpFoldResult> starts = kernel::buildSizes(b, offsets);
  // MLIR refuses an offset at the end of an axis, even for an empty slice.
  for (auto [start, size] : llvm::zip(starts, sizes))
    if (size == 0)
      start = b.getIndexAttr(0);
  return tensor::ExtractSliceOp::create(
      b, input, starts, kernel::buildSizes(b, sizes),
      getAsIndexOpFoldResult(b.getContext(), strides));
}

Value buildLookup(Builder &b, Value input, ArrayRef<Value> tables) {
  Sizes shape = getSizes(input);
  qnn::Shape axes;
  AffineMap all = b.getMultiDimIdentityMap(shape.size());
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (auto [axis, table] : llvm::enumerate(tables)) {
    if (!table)
      continue;
    shape[axis] = getSizes(table).front();
    axes.push_back(static_cast<int64_t>(axis));
    operands.push_back(table);
    maps.push_back(all.getSliceMap(axis, 1));
  }
  if (axes.empty())
    return input;
  maps.push_back(all);
  return buildGeneric(
      b, operands, buildEmpty(b, shape, getTensorType(input).getElementType()),
      maps, [&](Builder &inner, ValueRange indices) {
        SmallVector<Value> position = buildPosition(inner, all.getNumDims());
        for (auto [axis, index] : llvm::zip(axes, indices))
          position[axis] =
              arith::IndexCastOp::create(inner, inner.getIndexType(), index);
        return tensor::ExtractOp::create(inner, input, position);
      });
}

Value buildParameter(Builder &b, ArrayRef<float> values,
                     ArrayRef<int64_t> shape) {
  if (llvm::all_equal(values))
    return arith::ConstantOp::create(b, b.getF32FloatAttr(values[0]));
  return buildTable(b, values, shape);
}

Value buildParameter(Builder &b, ArrayRef<int32_t> values,
                     ArrayRef<int64_t> shape) {
  if (llvm::all_equal(values))
    return buildI32(b, values[0]);
  return buildTable(b, values, shape);
}

Value buildGeneric(Builder &b, ValueRange inputs, Value init,
                   ArrayRef<AffineMap> maps, ScalarBody body) {
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop : llvm::seq(maps.back().getNumDims()))
    iterators.push_back(maps.back().isFunctionOfDim(loop)
                            ? utils::IteratorType::parallel
                            : utils::IteratorType::reduction);
  auto buildRegion = [&](OpBuilder &nested, Location loc, ValueRange args) {
    Builder inner(loc, nested);
    linalg::YieldOp::create(inner, body(inner, args));
  };
  return linalg::GenericOp::create(b, init.getType(), inputs, init, maps,
                                   iterators, buildRegion)
      .getResult(0);
}

AffineMap getBroadcastMap(RankedTensorType operand, const Sizes &shape) {
  MLIRContext *context = operand.getContext();
  SmallVector<AffineExpr> indices;
  size_t loop = shape.size() - operand.getRank();
  for (int64_t size : operand.getShape()) {
    indices.push_back(size != 1 || shape[loop] == 1
                          ? getAffineDimExpr(loop, context)
                          : getAffineConstantExpr(0, context));
    ++loop;
  }
  return AffineMap::get(shape.size(), 0, indices, context);
}

Value buildElementwise(Builder &b, const Sizes &shape, Type element,
                       ValueRange operands, ScalarBody body) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (Value operand : operands) {
    auto type = dyn_cast<RankedTensorType>(operand.getType());
    if (!type)
      continue;
    tensors.push_back(operand);
    maps.push_back(getBroadcastMap(type, shape));
  }
  maps.push_back(b.getMultiDimIdentityMap(shape.size()));
  return buildGeneric(b, tensors, buildEmpty(b, shape, element), maps,
                      [&](Builder &inner, ValueRange elements) {
                        SmallVector<Value> args(operands);
                        auto next = elements.begin();
                        for (Value &arg : args)
                          if (isa<RankedTensorType>(arg.getType()))
                            arg = *next++;
                        return body(inner, args);
                      });
}

Value buildSignFlip(Builder &b, Value integers) {
  Type element = getElementTypeOrSelf(integers);
  Value signBit = arith::ConstantOp::create(
      b, b.getIntegerAttr(element,
                          APInt::getSignMask(element.getIntOrFloatBitWidth())));
  return buildElementwise(b, getSizes(integers), element, integers,
                          [&](Builder &inner, ValueRange args) {
                            return arith::XOrIOp::create(inner, args[0],
                                                         signBit);
                          });
}

SmallVector<AffineMap> ConvLoops::getMaps(MLIRContext *context) const {
  unsigned numLoops = 0;
  auto addLoops = [&](size_t count) {
    SmallVector<AffineExpr> loops;
    while (loops.size() < count)
      loops.push_back(getAffineDimExpr(numLoops++, context));
    return loops;
  };
  SmallVector<AffineExpr> batch = addLoops(1);
  SmallVector<AffineExpr> position = addLoops(strides.size());
  SmallVector<AffineExpr> group = addLoops(grouped ? 1 : 0);
  SmallVector<AffineExpr> output = addLoops(1);
  SmallVector<AffineExpr> tap = addLoops(strides.size());
  SmallVector<AffineExpr> input = addLoops(1);
  SmallVector<AffineExpr> source;
  for (size_t i : llvm::seq(strides.size()))
    source.push_back(position[i] * strides[i] + tap[i] * dilations[i]);

  auto join = [&](auto &...parts) {
    return AffineMap::get(numLoops, 0,
                          llvm::to_vector(llvm::concat<AffineExpr>(parts...)),
                          context);
  };
  return {join(batch, source, group, input), join(group, output, tap, input),
          join(batch, position, group, output)};
}

void eraseWithProducers(Operation *op) {
  llvm::SetVector<Operation *> candidates;
  candidates.insert(op);
  while (!candidates.empty()) {
    Operation *candidate = candidates.pop_back_val();
    if (!isOpTriviallyDead(candidate))
      continue;
    for (Value operand : candidate->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        candidates.insert(producer);
    candidate->erase();
  }
}

} // namespace qopt::lower
