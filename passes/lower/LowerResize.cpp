// Lowers a resize to reads through tables.

#include "dialects/qnn/ResizedAxis.h"
#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/OpenResize.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {
namespace {

using qnn::ResizedAxis;

/// The most bits of fraction, up to 14, at which no row of weights can make a
/// 16-bit value overflow.
int chooseWeightBits(ArrayRef<float> weights, size_t taps) {
  double largest = 1;
  for (; !weights.empty(); weights = weights.drop_front(taps)) {
    double total = 0;
    for (float weight : weights.take_front(taps))
      total += std::abs(weight);
    largest = std::max(largest, total);
  }
  return std::max(0, 14 - std::ilogb(largest * 1.01));
}

/// Rounds the running sum of each row, so that the row still adds up to 1.
std::vector<int32_t> roundWeights(ArrayRef<float> weights, size_t taps,
                                  int bits) {
  std::vector<int32_t> rounded;
  for (; !weights.empty(); weights = weights.drop_front(taps)) {
    double total = 0;
    for (float weight : weights.take_front(taps)) {
      long before = std::lrint(std::ldexp(total, bits));
      total += weight;
      rounded.push_back(
          static_cast<int32_t>(std::lrint(std::ldexp(total, bits)) - before));
    }
  }
  return rounded;
}

/// For each output along `axis`, the indices that it reads and their weights.
/// For integers, those have `bits` of fraction.
struct Taps {
  int64_t axis;
  Value indices, weights;
  int bits;
};

Taps findTaps(Builder &b, qnn::ResizeOp op, const OpenAxis &axis) {
  int bits = chooseWeightBits({1, 0}, 2);
  return {axis.index, axis.buildTaps(b),
          axis.buildWeights(b, qnn::isQuantized(op.getType())
                                   ? std::optional(bits)
                                   : std::nullopt),
          bits};
}

Taps findTaps(Builder &b, qnn::ResizeOp op, const ResizedAxis &axis) {
  auto [taps, indices, weights] = axis.findFilter(op);
  qnn::Shape table = {static_cast<int64_t>(axis.sources.size()), taps};
  int bits = chooseWeightBits(weights, taps);
  return {axis.index, buildTable(b, ArrayRef(indices), table),
          qnn::isQuantized(op.getType())
              ? buildTable<int32_t>(b, roundWeights(weights, taps, bits), table)
              : buildTable(b, ArrayRef(weights), table),
          bits};
}

Value interpolate(Builder &b, qnn::ResizeOp op, Value input, const Taps &taps) {
  // The loop over the taps comes right after the axis, so later axes vectorize.
  Sizes shape = getSizes(input);
  shape[taps.axis] = getSizes(taps.indices).front();
  AffineMap all = b.getMultiDimIdentityMap(shape.size() + 1);
  AffineMap row = all.getSliceMap(taps.axis, 2);
  auto addTaps = [&](Value zero, ScalarBody multiply) {
    return buildGeneric(
        b, {taps.indices, taps.weights}, buildFilled(b, shape, zero),
        {row, row, all.dropResult(taps.axis + 1)},
        [&](Builder &inner, ValueRange args) {
          SmallVector<Value> position = buildPosition(inner, all.getNumDims());
          position.erase(position.begin() + taps.axis);
          position[taps.axis] =
              arith::IndexCastOp::create(inner, inner.getIndexType(), args[0]);
          Value element = tensor::ExtractOp::create(inner, input, position);
          return qnn::buildAdd(inner, args[2],
                               multiply(inner, {element, args[1]}));
        });
  };
  Type type = op.getType();
  if (!qnn::isQuantized(type)) {
    return addTaps(qnn::buildStoredConstant(b, type, 0),
                   [](Builder &inner, ValueRange args) {
                     return arith::MulFOp::create(inner, args[0], args[1]);
                   });
  }

  Value sums = addTaps(buildI32(b, 0), [&](Builder &inner, ValueRange args) {
    return arith::MulIOp::create(inner, qnn::buildCentred(inner, type, args[0]),
                                 args[1]);
  });
  return buildElementwise(
      b, shape, qnn::getStorageType(type),
      {sums, buildI32(b, qnn::QuantParams::of(type).getZeroPoint())},
      [&](Builder &inner, ValueRange args) {
        Value centred =
            buildShiftRight(inner, args[0], buildI32(inner, taps.bits));
        return buildSaturated(
            inner, arith::AddIOp::create(inner, centred, args[1]), type);
      });
}

/// Overwrites the outputs that a region takes from beyond the input.
Value extrapolate(Builder &b, qnn::ResizeOp op, Value resized,
                  const ResizedAxis &axis) {
  SmallVector<bool> isInside = llvm::map_to_vector(axis.sources, [&](double x) {
    return x >= 0 && x <= static_cast<double>(axis.inputSize - 1);
  });
  qnn::Shape shape(op.getType().getRank() - axis.index, 1);
  shape[0] = static_cast<int64_t>(isInside.size());
  double value = op.getExtrapolationValue().convertToDouble();
  if (qnn::isQuantized(op.getType()))
    value =
        static_cast<double>(qnn::QuantParams::of(op.getType()).quantize(value));
  Value fill = qnn::buildStoredConstant(b, op.getType(), value);
  return buildLike(b, op, {buildTable(b, ArrayRef(isInside), shape), resized},
                   [&](Builder &inner, ValueRange args) {
                     return arith::SelectOp::create(inner, args[0], args[1],
                                                    fill);
                   });
}

void warnOfRounding(qnn::ResizeOp op, const ResizedAxis &axis) {
  int64_t size = op.getType().getDimSize(axis.index);
  if (op.getCoordinates() == qnn::Coordinates::AlignCorners && size > 1 &&
      axis.unroundedSize != static_cast<double>(size))
    emitWarning(op.getLoc())
        << "aligns corners as ONNX's reference does, before a size is rounded "
           "to "
        << size << "; ONNX Runtime and PyTorch round first";
}

Value lowerResize(Builder &b, qnn::ResizeOp op, ValueRange operands) {
  SmallVector<ResizedAxis> axes;
  Value result = operands[0];
  bool isNearest = op.getMode() == qnn::Interpolation::Nearest;
  SmallVector<Value> nearest(op.getType().getRank());
  for (size_t i : llvm::seq(op.getAxes().size())) {
    if (std::optional<OpenAxis> open = OpenAxis::find(op, i)) {
      if (open->changesNothing())
        continue;
      if (isNearest)
        nearest[open->index] = open->buildNearest(b, op.getNearest());
      else
        result = interpolate(b, op, result, findTaps(b, op, *open));
      continue;
    }
    ResizedAxis axis = ResizedAxis::of(op, i);
    warnOfRounding(op, axis);
    if (axis.changesNothing())
      continue;
    axes.push_back(axis);
    if (isNearest)
      nearest[axis.index] =
          buildTable(b, ArrayRef<int64_t>(axis.findNearest(op.getNearest())),
                     static_cast<int64_t>(axis.sources.size()));
    else
      result = interpolate(b, op, result, findTaps(b, op, axis));
  }
  result = buildLookup(b, result, nearest);
  if (op.getRegion())
    for (const ResizedAxis &axis : axes)
      result = extrapolate(b, op, result, axis);
  return result;
}

} // namespace

void populateResizePatterns(const TypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerResize);
}

} // namespace qopt::lower
