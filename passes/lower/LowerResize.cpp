// Lowers a resize to reads through tables, which are computed here.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/OpenResize.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>
#include <numeric>

using namespace mlir;

namespace qopt::lower {
namespace {

using qnn::Coordinates;
using qnn::getTensorType;

/// One resized axis.
struct Axis {
  int64_t index, inputSize;
  double factor;
  /// Where each output lies in the input.
  SmallVector<double> sources;
};

bool hasSizes(qnn::ResizeOp op) {
  return getTensorType(op.getTarget()).getElementType().isInteger();
}

/// Whether positions are fractions of the axis's sizes. A factor such as 1.2 is
/// only the float nearest to what was meant, unlike 1.25, and so is a region.
bool hasExactPositions(qnn::ResizeOp op, double size, double factor) {
  if (op.getCoordinates() == Coordinates::Crop)
    return false;
  if (hasSizes(op))
    return true;
  auto isWhole = [](double x) { return x == std::floor(x); };
  if (op.getCoordinates() == Coordinates::AlignCorners)
    return isWhole(static_cast<float>(size * factor));
  constexpr int kShortBits = 12;
  return isWhole(std::ldexp(factor, kShortBits - std::ilogb(factor)));
}

/// Puts what should be a tie or an integer back on it. `x` is a few roundings
/// of doubles up to `size` away from the truth.
double snapToHalves(double x, double size) {
  double nearest = std::round(2 * x) / 2;
  return std::abs(x - nearest) <= 0x1p-48 * size ? nearest : x;
}

Axis describeAxis(qnn::ResizeOp op, size_t i) {
  int64_t index = op.getAxes()[i];
  Axis axis{
      index, op.getInput().getType().getDimSize(index), op.getFactors()[i], {}};
  auto from = static_cast<double>(axis.inputSize);
  auto to = static_cast<double>(op.getType().getDimSize(index));
  // As in ONNX's reference, a size from a factor counts before it is rounded.
  bool isExact = hasExactPositions(op, from, axis.factor);
  double exact = from * axis.factor;
  exact = hasSizes(op) ? snapToHalves(exact, to) : static_cast<float>(exact);
  if (op.getCoordinates() == Coordinates::AlignCorners && to > 1 && exact != to)
    emitWarning(op.getLoc())
        << "aligns corners as ONNX's reference does, before a size is rounded "
           "to "
        << op.getType().getDimSize(index)
        << "; ONNX Runtime and PyTorch round first";
  auto locate = [&](double x) -> double {
    double centre = (x + 0.5) / axis.factor - 0.5;
    switch (op.getCoordinates()) {
    case Coordinates::HalfPixel:
      return centre;
    case Coordinates::HalfPixelSymmetric:
      return centre + from / 2 * (1 - to / exact);
    case Coordinates::PytorchHalfPixel:
      return to > 1 ? centre : 0;
    case Coordinates::AlignCorners:
      return to > 1 ? x * (from - 1) / (exact - 1) : 0;
    case Coordinates::Asymmetric:
      return x / axis.factor;
    case Coordinates::Crop:
      double start = (*op.getRegion())[i];
      double end = (*op.getRegion())[op.getAxes().size() + i];
      return (start + (end - start) * (to > 1 ? x / (exact - 1) : 0.5)) *
             (from - 1);
    }
    llvm_unreachable("unknown coordinates");
  };
  // Rounding to f32 undoes the error of an inexact factor, as it does in ONNX
  // Runtime. On a long axis it would also move positions that are exact.
  for (int64_t x : llvm::seq(op.getType().getDimSize(index))) {
    double source = locate(static_cast<double>(x));
    axis.sources.push_back(isExact ? snapToHalves(source, from)
                                   : static_cast<float>(source));
  }
  return axis;
}

int64_t clampIndex(double index, const Axis &axis) {
  return static_cast<int64_t>(
      std::fmin(std::fmax(index, 0), static_cast<double>(axis.inputSize - 1)));
}

qnn::Shape findNearest(const Axis &axis, qnn::NearestMode mode) {
  return llvm::map_to_vector(axis.sources, [&](double x) {
    switch (mode) {
    case qnn::NearestMode::RoundPreferFloor:
      return clampIndex(std::ceil(x - 0.5), axis);
    case qnn::NearestMode::RoundPreferCeil:
      return clampIndex(std::floor(x + 0.5), axis);
    case qnn::NearestMode::Floor:
      return clampIndex(std::floor(x), axis);
    case qnn::NearestMode::Ceil:
      return clampIndex(std::ceil(x), axis);
    }
    llvm_unreachable("unknown nearest mode");
  });
}

/// The filter's value at a distance from its centre.
double weigh(qnn::ResizeOp op, double d) {
  if (op.getMode() == qnn::Interpolation::Linear)
    return std::max(1 - d, 0.0);
  double a = op.getCubicCoeffA().convertToFloat();
  if (d <= 1)
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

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

Taps findTaps(Builder &b, qnn::ResizeOp op, const Axis &axis) {
  double squeeze = op.getAntialias() ? std::min(axis.factor, 1.0) : 1;
  auto reach = static_cast<int64_t>(std::ceil(
      (op.getMode() == qnn::Interpolation::Linear ? 1 : 2) / squeeze));
  std::vector<int64_t> indices;
  std::vector<float> weights;
  for (double x : axis.sources) {
    for (int64_t tap : llvm::seq(1 - reach, reach + 1)) {
      double index = std::floor(x) + static_cast<double>(tap);
      indices.push_back(clampIndex(index, axis));
      bool counts = !op.getExcludeOutside() ||
                    index == static_cast<double>(indices.back());
      weights.push_back(static_cast<float>(
          counts ? weigh(op, std::abs(index - x) * squeeze) : 0));
    }
    MutableArrayRef<float> row = MutableArrayRef(weights).take_back(2 * reach);
    if (float total = std::accumulate(row.begin(), row.end(), 0.0F))
      for (float &weight : row)
        weight /= total;
  }
  qnn::Shape table = {static_cast<int64_t>(axis.sources.size()), 2 * reach};
  int bits = chooseWeightBits(weights, 2 * reach);
  return {axis.index, buildTable(b, ArrayRef(indices), table),
          qnn::isQuantized(op.getType())
              ? buildTable<int32_t>(b, roundWeights(weights, 2 * reach, bits),
                                    table)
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
                  const Axis &axis) {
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

Value lowerResize(Builder &b, qnn::ResizeOp op, ValueRange operands) {
  SmallVector<Axis> axes;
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
    Axis axis = describeAxis(op, i);
    if (llvm::equal(axis.sources, llvm::seq(axis.inputSize)))
      continue;
    axes.push_back(axis);
    if (isNearest)
      nearest[axis.index] =
          buildTable(b, ArrayRef<int64_t>(findNearest(axis, op.getNearest())),
                     static_cast<int64_t>(axis.sources.size()));
    else
      result = interpolate(b, op, result, findTaps(b, op, axis));
  }
  result = buildLookup(b, result, nearest);
  if (op.getRegion())
    for (const Axis &axis : axes)
      result = extrapolate(b, op, result, axis);
  return result;
}

} // namespace

void populateResizePatterns(const TypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerResize);
}

} // namespace qopt::lower
