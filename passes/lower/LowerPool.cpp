// Lowers max and average pools, sliding and global.

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"
#include "passes/lower/Lowering.h"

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
  qnn::Shape shape = getChannelsLastShape(op);
  for (int64_t i : llvm::seq(window.getRank())) {
    int64_t reach =
        (shape[i + 1] - 1) * window.strides[i] + window.getExtent(i);
    high[i + 1] = std::max<int64_t>(
        0, reach - low[i + 1] - getTensorType(input).getDimSize(i + 1));
  }
  return buildPad(b, input, low, high, fill);
}

/// Folds each window into `start` with `combine(element, sofar)`.
static Value reduceWindows(Builder &b, qnn::WindowOpInterface op, Value padded,
                           Value start, ScalarBody combine) {
  qnn::Window window = op.getGeometry();
  qnn::Shape shape = getChannelsLastShape(op);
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

template <typename Op>
static Value lowerMaxPool(Builder &b, Op op, ValueRange operands) {
  Type type = op.getType();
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
  qnn::Shape shape = getChannelsLastShape(op);
  SmallVector<float> counts = {1};
  for (int64_t i : llvm::seq(window.getRank())) {
    int64_t first = countPads ? -window.padsBefore[i] : 0;
    int64_t end = input.getDimSize(window.getSpatialAxis(i)) +
                  (countPads ? window.padsAfter[i] : 0);
    SmallVector<float> extended;
    for (float outer : counts) {
      for (int64_t position : llvm::seq(shape[i + 1])) {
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
  qnn::Shape shape = getChannelsLastShape(op);
  qnn::Shape positions(llvm::drop_begin(shape));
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

static Value lowerGlobalAveragePool(Builder &b, qnn::GlobalAveragePoolOp op,
                                    ValueRange operands) {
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
