// Lowers max and average pools, sliding and global.

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;
using qnn::QuantParams;

/// Up to this size a window is unrolled into an elementwise op over shifted
/// views, which keeps the running value in a register and fuses with its user.
static constexpr int64_t kMaxUnrolledWindow = 25;

/// The channels-last input, padded so that every window lies inside it.
static Value buildPaddedInput(Builder &b, qnn::WindowOpInterface op,
                              Value input, Value fill) {
  qnn::Window window = op.getGeometry();
  input = toChannelsLast(b, window, input);
  window.channelsFirst = false;
  auto [low, high] = window.getTensorPadding();
  Sizes shape = getChannelsLastShape(op);
  for (int64_t i : llvm::seq(window.getRank())) {
    Size reach = (shape[i + 1] - 1) * window.strides[i] + window.getExtent(i);
    Size missing = reach - low[i + 1] - getSizes(input)[i + 1];
    if (missing.isFixed())
      high[i + 1] = std::max<int64_t>(0, missing.get());
    else if (window.ceilMode)
      high[i + 1] += window.strides[i] - 1;
  }
  return buildPad(b, input, low, high, fill);
}

/// Folds each window into `start` with `combine(element, sofar)`.
static Value reduceWindows(Builder &b, qnn::WindowOpInterface op, Value padded,
                           Value start, ScalarBody combine) {
  qnn::Window window = op.getGeometry();
  Sizes shape = getChannelsLastShape(op);
  int64_t rank = window.getRank();
  int64_t numTaps = ShapedType::getNumElements(window.sizes);
  if (numTaps <= kMaxUnrolledWindow) {
    qnn::Shape offsets(rank + 2, 0), strides(rank + 2, 1);
    llvm::copy(window.strides, strides.begin() + 1);
    SmallVector<Value> views;
    for (int64_t tap : llvm::seq(numTaps)) {
      qnn::Shape position = delinearize(tap, computeStrides(window.sizes));
      llvm::copy(computeElementwiseMul(position, window.dilations),
                 offsets.begin() + 1);
      views.push_back(buildSlice(b, padded, offsets, shape, strides));
    }
    return buildElementwise(b, shape, start.getType(), views,
                            [&](Builder &inner, ValueRange elements) {
                              Value result = start;
                              for (Value element : elements)
                                result = combine(inner, {element, result});
                              return result;
                            });
  }

  // The loops are batch, positions, taps and, innermost, channels.
  auto loop = [&](int64_t i) { return b.getAffineDimExpr(i); };
  SmallVector<AffineExpr> source = {loop(0)}, taps, result = {loop(0)};
  for (int64_t i : llvm::seq(rank)) {
    result.push_back(loop(1 + i));
    taps.push_back(loop(1 + rank + i));
    source.push_back(result.back() * window.strides[i] +
                     taps.back() * window.dilations[i]);
  }
  source.push_back(loop(1 + 2 * rank));
  result.push_back(source.back());
  // As in linalg's own pools, an unread operand gives the taps their bounds.
  Value bounds = buildEmpty(b, window.sizes, b.getI8Type());
  return buildGeneric(
      b, {padded, bounds}, buildFilled(b, shape, start),
      AffineMap::inferFromExprList({source, taps, result}, b.getContext()),
      [&](Builder &inner, ValueRange args) {
        return combine(inner, {args[0], args[2]});
      });
}

static bool hasOpenWindow(qnn::WindowOpInterface op) {
  return ShapedType::isDynamicShape(op.getGeometry().sizes);
}

static qnn::Shape listSpatialAxes(qnn::WindowOpInterface op) {
  qnn::Window window = op.getGeometry();
  return llvm::to_vector(llvm::seq(
      window.getSpatialAxis(0), window.getSpatialAxis(0) + window.getRank()));
}

template <typename Op>
static Value lowerMaxPool(Builder &b, Op op, ValueRange operands) {
  Type type = op.getType();
  if (hasOpenWindow(op))
    return buildLargest(b, type, operands[0], listSpatialAxes(op));
  Value lowest =
      qnn::buildStoredConstant(b, type, qnn::getStorageLimits(type).first);
  Value result =
      reduceWindows(b, op, buildPaddedInput(b, op, operands[0], lowest), lowest,
                    [&](Builder &inner, ValueRange args) {
                      return qnn::buildMax(inner, type, args[0], args[1]);
                    });
  return fromChannelsLast(b, op.getGeometry(), result);
}

/// The divisor at each output position, in row-major order.
static SmallVector<float> countElements(qnn::WindowOpInterface op,
                                        bool countPads) {
  qnn::Window window = op.getGeometry();
  RankedTensorType input = getTensorType(op->getOperand(0));
  Sizes shape = getChannelsLastShape(op);
  SmallVector<float> counts = {1};
  // On an open axis, every window counts in full.
  if (ShapedType::isDynamicShape(
          input.getShape().slice(window.getSpatialAxis(0), window.getRank())))
    return {static_cast<float>(ShapedType::getNumElements(window.sizes))};
  for (int64_t i : llvm::seq(window.getRank())) {
    int64_t first = countPads ? -window.padsBefore[i] : 0;
    int64_t end = input.getDimSize(window.getSpatialAxis(i)) +
                  (countPads ? window.padsAfter[i] : 0);
    SmallVector<float> extended;
    for (float outer : counts) {
      for (int64_t position : llvm::seq(shape[i + 1].get())) {
        int64_t origin = position * window.strides[i] - window.padsBefore[i];
        auto inside =
            llvm::count_if(llvm::seq(window.sizes[i]), [&](int64_t tap) {
              int64_t index = origin + tap * window.dilations[i];
              return index >= first && index < end;
            });
        extended.push_back(outer *
                           static_cast<float>(std::max<int64_t>(inside, 1)));
      }
    }
    counts = std::move(extended);
  }
  return counts;
}

static Value buildAverage(Builder &b, qnn::WindowOpInterface op, Value input,
                          bool countPads) {
  Sizes shape = getChannelsLastShape(op);
  qnn::Shape positions = Sizes(shape.view().drop_front()).toShape();
  positions.back() = 1;
  SmallVector<float> counts = countElements(op, countPads);
  Type type = op->getResult(0).getType();
  if (!qnn::isQuantized(type)) {
    Value zero = qnn::buildStoredConstant(b, type, 0);
    Value sum =
        reduceWindows(b, op, buildPaddedInput(b, op, input, zero), zero,
                      [](Builder &inner, ValueRange args) {
                        return arith::AddFOp::create(inner, args[0], args[1]);
                      });
    return buildElementwise(
        b, shape, b.getF32Type(), {sum, buildParameter(b, counts, positions)},
        [](Builder &inner, ValueRange args) {
          return arith::DivFOp::create(inner, args[0], args[1]);
        });
  }

  QuantParams from = QuantParams::of(op->getOperand(0));
  QuantParams to = QuantParams::of(type);
  Value fill = qnn::buildStoredConstant(
      b, op->getOperand(0).getType(), static_cast<double>(from.getZeroPoint()));
  Value sum = reduceWindows(
      b, op, buildPaddedInput(b, op, input, fill), buildI32(b, 0),
      [&](Builder &inner, ValueRange args) {
        return arith::AddIOp::create(
            inner, buildWidened(inner, args[0], !from.isSigned), args[1]);
      });
  int64_t numTaps = ShapedType::getNumElements(op.getGeometry().sizes);
  if (qnn::averagesInIntegers(op))
    return buildElementwise(
        b, shape, qnn::getStorageType(type),
        {sum,
         buildParameter(b, llvm::to_vector_of<int32_t>(counts), positions)},
        [&](Builder &inner, ValueRange args) {
          Value centred = inner.createOrFold<arith::SubIOp>(
              args[0], buildI32(inner, from.getZeroPoint() * numTaps));
          Value mean = qnn::buildRoundedQuotient(inner, centred, args[1]);
          mean = inner.createOrFold<arith::AddIOp>(
              mean, buildI32(inner, to.getZeroPoint()));
          return buildSaturated(inner, mean, type);
        });
  for (float &count : counts)
    count = static_cast<float>(from.getScale() / (to.getScale() * count));
  return buildElementwise(
      b, shape, qnn::getStorageType(type),
      {sum, buildI32(b, from.getZeroPoint() * numTaps),
       buildParameter(b, counts, positions), buildI32(b, to.getZeroPoint())},
      [&](Builder &inner, ValueRange args) {
        return kernel::RequantizeOp::create(inner, qnn::getStorageType(type),
                                            args[0], args[1], args[2], args[3],
                                            to.min, to.max, false);
      });
}

static Value lowerAveragePool(Builder &b, qnn::AveragePoolOp op,
                              ValueRange operands) {
  return fromChannelsLast(b, op.getGeometry(),
                          buildAverage(b, op, operands[0], op.getCountPads()));
}

/// The arithmetic of `buildAverage`, with a count that comes at run time.
static Value buildOpenAverage(Builder &b, qnn::GlobalAveragePoolOp op,
                              Value input) {
  qnn::Shape axes = listSpatialAxes(op);
  Type type = op.getType(), inputType = op.getInput().getType();
  if (!qnn::isQuantized(type))
    return buildMean(b, type, input, axes);
  QuantParams from = QuantParams::of(inputType), to = QuantParams::of(type);
  Value sum = reduce(
      b, input, axes, buildI32(b, 0), [&](Builder &inner, ValueRange args) {
        return addUp(inner, qnn::buildCentred(inner, inputType, args[0]),
                     args[1]);
      });
  Value zeroPoint = buildI32(b, to.getZeroPoint());
  if (qnn::averagesInIntegers(op))
    return buildLike(
        b, op, {sum, buildCount(b, b.getI32Type(), input, axes)},
        [&](Builder &inner, ValueRange args) {
          Value mean = qnn::buildRoundedQuotient(inner, args[0], args[1]);
          return buildSaturated(
              inner, arith::AddIOp::create(inner, mean, zeroPoint), type);
        });
  Value multiplier = buildFromSize(
      b, countAlong(input, axes), b.getF32Type(),
      [&](Builder &inner, Value count) -> Value {
        auto real = [&](double value) {
          return arith::ConstantOp::create(inner, inner.getF64FloatAttr(value));
        };
        Value divisor =
            arith::SIToFPOp::create(inner, inner.getF64Type(), count);
        divisor = arith::MulFOp::create(inner, real(to.getScale()), divisor);
        return arith::TruncFOp::create(
            inner, inner.getF32Type(),
            arith::DivFOp::create(inner, real(from.getScale()), divisor));
      });
  return buildLike(b, op, {sum, buildI32(b, 0), multiplier, zeroPoint},
                   [&](Builder &inner, ValueRange args) {
                     return kernel::RequantizeOp::create(
                         inner, qnn::getStorageType(type), args[0], args[1],
                         args[2], args[3], to.min, to.max, false);
                   });
}

static Value lowerGlobalAveragePool(Builder &b, qnn::GlobalAveragePoolOp op,
                                    ValueRange operands) {
  if (hasOpenWindow(op))
    return buildOpenAverage(b, op, operands[0]);
  return fromChannelsLast(b, op.getGeometry(),
                          buildAverage(b, op, operands[0], false));
}

void populatePoolPatterns(const TypeConverter &converter,
                          RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerMaxPool<qnn::MaxPoolOp>,
               lowerMaxPool<qnn::GlobalMaxPoolOp>, lowerAveragePool,
               lowerGlobalAveragePool);
}

} // namespace qopt::lower
