// Lowers a resize to reads through tables, which are computed here.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"
#include "passes/lower/Lowering.h"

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
  bool isOpen() const { return ShapedType::isDynamic(inputSize); }

  int64_t index, inputSize;
  double factor;
  /// Where each output lies in the input. On an open axis, the factor is whole,
  /// and these are the outputs of the first input, which all others repeat.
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

Axis describeOpenAxis(qnn::ResizeOp op, int64_t index, int64_t factor) {
  Axis axis{index, ShapedType::kDynamic, static_cast<double>(factor), {}};
  double shift = op.getCoordinates() == Coordinates::Asymmetric ? 0 : 0.5;
  for (int64_t x : llvm::seq(factor))
    axis.sources.push_back(snapToHalves(
        (static_cast<double>(x) + shift) / axis.factor - shift, 1));
  return axis;
}

Axis describeAxis(qnn::ResizeOp op, size_t i) {
  if (std::optional<Sizes> factors = findAmounts(op);
      factors && (*factors)[i] != 0)
    return describeOpenAxis(op, op.getAxes()[i], (*factors)[i].get());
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

/// On an open axis, that is left to `buildRows`.
int64_t clampIndex(double index, const Axis &axis) {
  if (axis.isOpen())
    return static_cast<int64_t>(index);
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

/// A table with a row for each output along the axis of `input`. On an open
/// axis `rows` repeat, and indices move on by one each time.
template <typename T>
Value buildRows(Builder &b, ArrayRef<T> rows, Value input, const Axis &axis) {
  auto count = static_cast<int64_t>(axis.sources.size());
  int64_t width = static_cast<int64_t>(rows.size()) / count;
  Value table = buildTable(b, rows, {count, width});
  if (!axis.isOpen())
    return table;
  Size size = getSizes(input)[axis.index];
  Value repeated = buildElementwise(
      b, {size, count, width}, getElementTypeOrSelf(table), table,
      [&](Builder &inner, ValueRange args) -> Value {
        if (!std::is_same_v<T, int64_t>)
          return args[0];
        auto toInteger = [&](Value index) {
          return arith::IndexCastOp::create(inner, inner.getI64Type(), index);
        };
        Value index = arith::AddIOp::create(
            inner, args[0], toInteger(buildPosition(inner, 1)[0]));
        index = arith::MaxSIOp::create(inner, index,
                                       toInteger(buildIndex(inner, 0)));
        return arith::MinSIOp::create(inner, index,
                                      toInteger(buildIndex(inner, size - 1)));
      });
  return buildReshape(b, repeated, {size * count, width});
}

/// Reads the nearest elements along open axes.
Value repeatNearest(Builder &b, qnn::ResizeOp op, Value input,
                    ArrayRef<Axis> axes) {
  Sizes shape = getSizes(input);
  AffineMap all = b.getMultiDimIdentityMap(shape.size());
  SmallVector<Value> tables;
  SmallVector<AffineMap> maps;
  for (const Axis &axis : axes) {
    tables.push_back(
        buildRows<int64_t>(b, findNearest(axis, op.getNearest()), input, axis));
    shape[axis.index] = getSizes(tables.back()).front();
    maps.push_back(all.getSliceMap(axis.index, 1)
                       .insertResult(b.getAffineConstantExpr(0), 1));
  }
  maps.push_back(all);
  return buildGeneric(
      b, tables, buildEmpty(b, shape, getElementTypeOrSelf(input)), maps,
      [&](Builder &inner, ValueRange indices) {
        SmallVector<Value> position = buildPosition(inner, all.getNumDims());
        for (auto [axis, index] : llvm::zip(axes, indices))
          position[axis.index] =
              arith::IndexCastOp::create(inner, inner.getIndexType(), index);
        return tensor::ExtractOp::create(inner, input, position);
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

Value interpolate(Builder &b, qnn::ResizeOp op, Value input, const Axis &axis) {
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

  // The loop over the taps comes right after the axis, so later axes vectorize.
  Sizes shape = getSizes(input);
  shape[axis.index] = (axis.isOpen() ? shape[axis.index] : 1) *
                      static_cast<int64_t>(axis.sources.size());
  AffineMap all = b.getMultiDimIdentityMap(shape.size() + 1);
  AffineMap row = all.getSliceMap(axis.index, 2);
  auto addTaps = [&](Value factors, Value zero, ScalarBody multiply) {
    return buildGeneric(
        b, {buildRows(b, ArrayRef(indices), input, axis), factors},
        buildFilled(b, shape, zero), {row, row, all.dropResult(axis.index + 1)},
        [&](Builder &inner, ValueRange args) {
          SmallVector<Value> position = buildPosition(inner, all.getNumDims());
          position.erase(position.begin() + axis.index);
          position[axis.index] =
              arith::IndexCastOp::create(inner, inner.getIndexType(), args[0]);
          Value element = tensor::ExtractOp::create(inner, input, position);
          return qnn::buildAdd(inner, args[2],
                               multiply(inner, {element, args[1]}));
        });
  };
  Type type = op.getType();
  if (!qnn::isQuantized(type)) {
    Value factors = buildRows(b, ArrayRef(weights), input, axis);
    return addTaps(factors, qnn::buildStoredConstant(b, type, 0),
                   [](Builder &inner, ValueRange args) {
                     return arith::MulFOp::create(inner, args[0], args[1]);
                   });
  }

  int bits = chooseWeightBits(weights, 2 * reach);
  Value factors = buildRows<int32_t>(b, roundWeights(weights, 2 * reach, bits),
                                     input, axis);
  Value sums =
      addTaps(factors, buildI32(b, 0), [&](Builder &inner, ValueRange args) {
        return arith::MulIOp::create(
            inner, qnn::buildCentred(inner, type, args[0]), args[1]);
      });
  return buildElementwise(
      b, shape, qnn::getStorageType(type),
      {sums, buildI32(b, qnn::QuantParams::of(type).getZeroPoint())},
      [&](Builder &inner, ValueRange args) {
        Value centred = buildShiftRight(inner, args[0], buildI32(inner, bits));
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
  for (size_t i : llvm::seq(op.getAxes().size())) {
    Axis axis = describeAxis(op, i);
    if (axis.isOpen() ? axis.factor != 1
                      : !llvm::equal(axis.sources, llvm::seq(axis.inputSize)))
      axes.push_back(axis);
  }
  Value result = operands[0];
  SmallVector<qnn::Shape> nearest(op.getType().getRank());
  SmallVector<Axis> open;
  for (const Axis &axis : axes) {
    if (op.getMode() != qnn::Interpolation::Nearest)
      result = interpolate(b, op, result, axis);
    else if (axis.isOpen())
      open.push_back(axis);
    else
      nearest[axis.index] = findNearest(axis, op.getNearest());
  }
  if (!open.empty())
    result = repeatNearest(b, op, result, open);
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
