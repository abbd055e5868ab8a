// Lowers convolutions, dense layers and matrix products.

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Scalars.h"
#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;
using qnn::QuantParams;

static Value buildZeros(Builder &b, const Sizes &shape, Type type) {
  return buildFilled(b, shape, qnn::buildStoredConstant(b, type, 0));
}

/// A tensor of `type` minus its zero points, in 32 bits.
static Value subtractZeroPoints(Builder &b, RankedTensorType type,
                                Value stored) {
  QuantParams params = QuantParams::of(type);
  Value zeroPoints = buildChannelParameter<int32_t>(
      b, params.zeroPoints, params.axis, type.getRank());
  return buildElementwise(
      b, getSizes(stored), b.getI32Type(), {stored, zeroPoints},
      [&](Builder &inner, ValueRange args) {
        return buildWidened(inner, args[0], !params.isSigned, args[1]);
      });
}

namespace {
/// The weights as floats, or as signed integers minus an offset per filter.
struct SignedWeights {
  Value values;
  /// Empty if all are zero.
  SmallVector<int32_t> offsets;
};
} // namespace

static SignedWeights
getSignedWeights(Builder &b, qnn::ContractionOpInterface op, Value weights) {
  RankedTensorType type = getTensorType(op.getWeights());
  if (!qnn::isQuantized(type))
    return {weights, {}};
  QuantParams params = QuantParams::of(type);
  SmallVector<int32_t> offsets = llvm::to_vector_of<int32_t>(params.zeroPoints);
  ElementsAttr constant = qnn::getConstant(op.getWeights());
  bool fitsKernel = constant && params.width <= 8;
  if (!params.isSigned && fitsKernel) {
    qnn::ElementsView<uint8_t> stored(constant);
    std::vector<int8_t> shifted(type.getNumElements());
    for (auto [i, value] : llvm::enumerate(shifted))
      value = static_cast<int8_t>(stored[static_cast<int64_t>(i)] - 128);
    weights = arith::ConstantOp::create(
        b, qnn::makeElements(type.clone(b.getI8Type()), shifted));
    for (int32_t &offset : offsets)
      offset -= 128;
  }
  if (llvm::all_of(offsets, std::logical_not<>()))
    offsets.clear();
  if (fitsKernel || (params.isSigned && offsets.empty()))
    return {weights, offsets};
  return {subtractZeroPoints(b, type, weights), {}};
}

static Value accumulate(Builder &b, qnn::ContractionOpInterface op,
                        const ConvLoops &loops, Value input, Value weights,
                        const Sizes &shape) {
  Type inputType = op.getInput().getType();
  auto multiplyAdd = [&](Builder &inner, ValueRange args) -> Value {
    if (!qnn::isQuantized(inputType))
      return arith::AddFOp::create(
          inner, args[2], arith::MulFOp::create(inner, args[0], args[1]));
    Value x = buildWidened(
        inner, args[0], qnn::isUnsigned(inputType),
        buildI32(inner, QuantParams::of(inputType).getZeroPoint()));
    Value w = buildWidened(inner, args[1], /*isUnsigned=*/false);
    return arith::AddIOp::create(inner, args[2],
                                 arith::MulIOp::create(inner, x, w));
  };
  return buildGeneric(b, {input, weights},
                      buildZeros(b, shape, op.getResult().getType()),
                      loops.getMaps(b.getContext()), multiplyAdd);
}

/// `sum(x * (w - offset)) = sum(x * w) - offset * sum(x)`, which keeps both
/// operands of each product in 8 bits.
static Value contract(Builder &b, qnn::ContractionOpInterface op,
                      const ConvLoops &loops, Value input,
                      const SignedWeights &weights, const Sizes &shape) {
  Value products = accumulate(b, op, loops, input, weights.values, shape);
  if (weights.offsets.empty())
    return products;
  qnn::Shape oneFilter(getTensorType(weights.values).getShape());
  Sizes oneChannel = shape;
  oneChannel.back() = oneFilter[loops.grouped ? 1 : 0] = 1;
  Value inputs = accumulate(b, op, loops, input,
                            buildTable<int8_t>(b, 1, oneFilter), oneChannel);
  Value offsets = buildParameter(
      b, weights.offsets,
      ArrayRef(shape.toShape()).take_back(loops.grouped ? 2 : 1));
  return buildElementwise(b, shape, b.getI32Type(), {products, inputs, offsets},
                          [](Builder &inner, ValueRange args) {
                            return arith::SubIOp::create(
                                inner, args[0],
                                arith::MulIOp::create(inner, args[1], args[2]));
                          });
}

/// Only a float op still has a bias; a quantized one's is a separate add.
static Value addBias(Builder &b, Value sum, ValueRange operands) {
  if (operands.size() < 3)
    return sum;
  return buildElementwise(b, getSizes(sum), b.getF32Type(), {sum, operands[2]},
                          [](Builder &inner, ValueRange args) {
                            return arith::AddFOp::create(inner, args[0],
                                                         args[1]);
                          });
}

static Sizes splitAxis(Sizes shape, size_t axis, int64_t groups) {
  if (groups > 1) {
    shape[axis] = shape[axis] / groups;
    shape.insert(shape.begin() + axis, groups);
  }
  return shape;
}

static Value lowerConv(Builder &b, qnn::ConvOp op, ValueRange operands) {
  qnn::Window window = op.getGeometry();
  Value input = toChannelsLast(b, window, operands[0]);
  SignedWeights weights = getSignedWeights(b, op, operands[1]);

  qnn::Window channelsLast = window;
  channelsLast.channelsFirst = false;
  auto [low, high] = channelsLast.getTensorPadding();
  input = buildPad(b, input, low, high,
                   qnn::buildStoredConstant(b, op.getInput().getType(),
                                            op.getNeutralFill().value_or(0)));

  int64_t groups = op.getNumGroups(), channels = channelsLast.getChannelAxis();
  auto split = [&](Value value, size_t axis) {
    return buildReshape(b, value, splitAxis(getSizes(value), axis, groups));
  };
  Sizes shape = getChannelsLastShape(op);
  input = split(input, channels);
  weights.values = split(toChannelsLast(b, window, weights.values), 0);
  Value sum = contract(b, op, {window.strides, window.dilations, groups > 1},
                       input, weights, splitAxis(shape, channels, groups));
  return fromChannelsLast(b, window,
                          addBias(b, buildReshape(b, sum, shape), operands));
}

/// A matmul's kernel packs only its right side, so the weights go on the left.
static Value multiplyInPlace(Builder &b, Value rows, Value weights) {
  Sizes left = getSizes(weights);
  Size count = getSizes(rows).front();
  Value lhs = buildReshape(b, weights, {1, left[0], left[1]});
  Value rhs =
      buildReshape(b, buildTranspose(b, rows, {1, 0}), {1, left[1], count});
  Value init = buildZeros(b, {1, left[0], count}, rows.getType());
  auto product = linalg::BatchMatmulOp::create(b, ValueRange{lhs, rhs}, init);
  return buildTranspose(
      b, buildReshape(b, product.getResult(0), {left[0], count}), {1, 0});
}

static Value lowerDense(Builder &b, qnn::DenseOp op, ValueRange operands) {
  Sizes shape = getSizes(op);
  Size rows = multiplyAll(shape.view().drop_back());
  Value input = buildReshape(b, operands[0],
                             {rows, op.getInput().getType().getShape().back()});
  bool isInPlace = qnn::readsWeightsInPlace(op) &&
                   op.getWeights().getType().getElementType().isF32();
  Value sum = isInPlace ? multiplyInPlace(b, input, operands[1])
                        : contract(b, op, {}, input,
                                   getSignedWeights(b, op, operands[1]),
                                   {rows, shape.back()});
  return addBias(b, buildReshape(b, sum, shape), operands);
}

static Value lowerMatMul(Builder &b, qnn::MatMulOp op, ValueRange operands) {
  Sizes shape = getSizes(op);
  ArrayRef<Size> batch = shape.view().drop_back(2);
  bool inBytes = llvm::all_of(op.getOperandTypes(), [](Type type) {
    return qnn::getStorageType(type).isInteger(8) &&
           llvm::all_equal(QuantParams::of(type).zeroPoints);
  });
  SmallVector<Value> zeroPoints;
  auto asBatchOfMatrices = [&](RankedTensorType type, Value operand) {
    if (inBytes) {
      // linalg reads bytes as signed.
      bool isUnsigned = qnn::isUnsigned(type);
      zeroPoints.push_back(buildI32(b, QuantParams::of(type).getZeroPoint() -
                                           (isUnsigned ? 128 : 0)));
      operand = isUnsigned ? buildSignFlip(b, operand) : operand;
    } else if (qnn::isQuantized(type)) {
      operand = subtractZeroPoints(b, type, operand);
    }
    Sizes full = batch;
    llvm::append_range(full, getSizes(operand).view().take_back(2));
    if (multiplyAll(full) != kernel::getCount(operand))
      operand = buildElementwise(
          b, full, getTensorType(operand).getElementType(), operand,
          [](Builder &, ValueRange args) { return args[0]; });
    return buildReshape(b, operand,
                        {multiplyAll(batch), full[batch.size()], full.back()});
  };
  Value lhs = asBatchOfMatrices(op.getLhs().getType(), operands[0]);
  Value rhs = asBatchOfMatrices(op.getRhs().getType(), operands[1]);
  Value init = buildZeros(
      b, {multiplyAll(batch), shape[batch.size()], shape.back()}, op.getType());
  Operation *product =
      inBytes ? linalg::QuantizedBatchMatmulOp::create(
                    b, ValueRange{lhs, rhs, zeroPoints[0], zeroPoints[1]}, init)
              : linalg::BatchMatmulOp::create(b, ValueRange{lhs, rhs}, init)
                    .getOperation();
  return buildReshape(b, product->getResult(0), shape);
}

void populateContractionPatterns(const TypeConverter &converter,
                                 RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerConv, lowerDense, lowerMatMul);
}

} // namespace qopt::lower
