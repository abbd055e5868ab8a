// Lowers the ops that read an image between its pixels.

#include "passes/lower/Indices.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/OwnLoops.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

namespace {
/// The pixels that a coordinate of the grid reads along one axis.
class GridAxis {
public:
  GridAxis(Builder &b, qnn::GridSampleOp op, Value coordinate, const Size &size)
      : op(op), last(buildNumber(b, size - 1).toFloat()), x{&b, coordinate} {
    x = (x + 1) * 0.5;
    x = op.getAlignCorners() ? x * last : x * (last + 1) - 0.5;
    if (op.getMode() == qnn::Interpolation::Nearest)
      x = x.apply<math::RoundEvenOp>();
    if (op.getMode() != qnn::Interpolation::Cubic)
      x = bringInside(x);
  }

  static int64_t countTaps(qnn::Interpolation mode) {
    return mode == qnn::Interpolation::Nearest  ? 1
           : mode == qnn::Interpolation::Linear ? 2
                                                : 4;
  }

  Number getIndex(int64_t tap) {
    Number index = bringInside(locate(tap)).toIndex();
    return index.atLeast(0).atMost(last.toIndex());
  }

  Number getWeight(int64_t tap) {
    Number at = locate(tap), d = (x - at).apply<math::AbsFOp>();
    Number weight = d.lift(1) - d;
    if (op.getMode() == qnn::Interpolation::Cubic) {
      constexpr double kA = -0.75;
      Number near = (d * (kA + 2) - (kA + 3)) * d * d + 1;
      Number far = (((d - 5) * d + 8) * d - 4) * kA;
      weight = near.where(d <= 1, far);
    }
    if (op.getBorder() != qnn::GridBorder::Zeros)
      return weight;
    Number isAfterFirst = at >= 0;
    return weight.where(isAfterFirst & (at <= last), 0);
  }

private:
  Number locate(int64_t tap) {
    int64_t before = op.getMode() == qnn::Interpolation::Cubic ? 1 : 0;
    return x.apply<math::FloorOp>() + static_cast<double>(tap - before);
  }

  Number bringInside(Number at) {
    if (op.getBorder() == qnn::GridBorder::Zeros)
      return at;
    if (op.getBorder() == qnn::GridBorder::Reflection) {
      double margin = op.getAlignCorners() ? 0 : 0.5;
      Number span = (last + 2 * margin).atLeast(1), period = span * 2;
      at = at + margin;
      at = at - (at / period).apply<math::FloorOp>() * period;
      at = span - (at - span).apply<math::AbsFOp>() - margin;
    }
    return at.atLeast(0).atMost(last);
  }

  qnn::GridSampleOp op;
  Number last, x;
};
} // namespace

/// Each tap's index and weight are tensors, which all channels share.
static Value lowerGridSample(Builder &b, qnn::GridSampleOp op,
                             ValueRange operands) {
  Sizes image = getSizes(operands[0]), points = getSizes(op);
  points[1] = 1;
  int64_t rank = op.getType().getRank();
  int64_t taps = GridAxis::countTaps(op.getMode());
  SmallVector<Value> tables;
  for (int64_t axis : llvm::seq<int64_t>(2, rank)) {
    Sizes column = getSizes(operands[1]);
    column.back() = 1;
    qnn::Shape offsets(rank, 0);
    offsets.back() = rank - 1 - axis;
    Value coordinates = buildReshape(
        b, buildSlice(b, operands[1], offsets, column, qnn::Shape(rank, 1)),
        points);
    auto addTable = [&](Type type, function_ref<Value(GridAxis)> entry) {
      tables.push_back(buildElementwise(
          b, points, type, coordinates, [&](Builder &inner, ValueRange args) {
            return entry({inner, op, args[0], image[axis]});
          }));
    };
    for (int64_t tap : llvm::seq(taps)) {
      addTable(b.getI32Type(), [&](GridAxis along) {
        Number index = along.getIndex(tap);
        return arith::IndexCastOp::create(*index.b, b.getI32Type(),
                                          index.value);
      });
      addTable(b.getF32Type(),
               [&](GridAxis along) { return along.getWeight(tap).value; });
    }
  }
  return buildLike(b, op, tables, [&](Builder &inner, ValueRange args) {
    SmallVector<Value> position = buildPosition(inner, rank);
    std::function<Number(int64_t)> interpolate = [&](int64_t axis) -> Number {
      if (axis == rank)
        return {&inner,
                tensor::ExtractOp::create(inner, operands[0], position)};
      std::optional<Number> sum;
      for (int64_t tap : llvm::seq(taps)) {
        ValueRange own = args.slice(2 * ((axis - 2) * taps + tap), 2);
        position[axis] = Number{&inner, own[0]}.toIndex().value;
        Number term = interpolate(axis + 1) * Number{&inner, own[1]};
        sum = sum ? *sum + term : term;
      }
      return *sum;
    };
    return interpolate(2).value;
  });
}

namespace {
/// The samples of one box along one axis.
struct BoxAxis {
  struct Sample {
    std::array<Number, 2> indices, weights;
  };

  static BoxAxis of(qnn::RoiAlignOp op, Number from, Number to, int64_t bins,
                    Number size) {
    double scale = op.getSpatialScale().convertToDouble();
    double shift = op.getHalfPixel() ? 0.5 : 0;
    Number start = from * scale - shift, length = to * scale - shift - start;
    if (!op.getHalfPixel())
      length = length.atLeast(1);
    Number bin = length / static_cast<double>(bins);
    // A box far larger than the image must not take for ever.
    Number count =
        op.getSamplingRatio() > 0
            ? size.lift(static_cast<double>(op.getSamplingRatio()))
            : bin.apply<math::CeilOp>().toIndex().atMost(size * 16).atLeast(0);
    return {start, bin, count, size};
  }

  Sample locate(Number binIndex, Number sample) const {
    Number at = start + binIndex.toFloat() * bin;
    at = at + (sample.toFloat() + 0.5) * bin / count.toFloat();
    Number isInside = at >= -1, last = size - 1;
    isInside = isInside & (at <= size.toFloat());
    at = at.atLeast(0).atMost(last.toFloat());
    Number low = at.toIndex().atLeast(0), share = at - low.toFloat();
    return {
        {low, (low + 1).atMost(last)},
        {(share.lift(1) - share).where(isInside, 0), share.where(isInside, 0)}};
  }

  Number start, bin, count, size;
};
} // namespace

static Value lowerRoiAlign(Builder &b, qnn::RoiAlignOp op,
                           ValueRange operands) {
  Sizes image = getSizes(operands[0]), shape = getSizes(op);
  checkIndices(b, op, operands[1], image[0]);
  OwnLoops k(b, operands, buildEmpty(b, shape, b.getF32Type()));
  Number box = k.getJob(), channels = k.number(image[1]);
  auto readAxis = [&](int64_t axis) {
    Number first = box * 4 + static_cast<double>(3 - axis);
    Number from = k.getInput(2)[first], to = k.getInput(2)[first + 2];
    return BoxAxis::of(op, from, to, shape[axis].get(), k.number(image[axis]));
  };
  BoxAxis rows = readAxis(2), columns = readAxis(3);
  Number plane = rows.size * columns.size, bins = k.number(shape[2] * shape[3]);
  Number source =
      Number{&k, resolveWithin(k, k.getInput(1)[box].value, image[0])} *
      channels * plane;
  Number samples = rows.count * columns.count;
  Number share = samples.toFloat().atLeast(1);
  Number empty = share.lift(op.getTakesMax() ? -INFINITY : 0);
  empty = empty.where(samples > 0, 0);
  FlatBuffer output = k.getOutput();
  k.loop(bins, [&](Number bin) {
    Number target = box * channels * bins + bin, width = k.number(shape[3]);
    k.loop(channels,
           [&](Number channel) { output.set(target + channel * bins, empty); });
    k.loop(samples, [&](Number sample) {
      Number row = bin / width, column = bin % width;
      BoxAxis::Sample y = rows.locate(row, sample / columns.count);
      BoxAxis::Sample x = columns.locate(column, sample % columns.count);
      k.loop(channels, [&](Number channel) {
        Number at = target + channel * bins, total = output[at];
        Number first = source + channel * plane;
        for (int corner : {0, 1, 2, 3}) {
          Number weight = y.weights[corner / 2] * x.weights[corner % 2];
          Number term =
              k.getInput(0)[first + y.indices[corner / 2] * columns.size +
                            x.indices[corner % 2]];
          total = op.getTakesMax() ? total.atLeast(term * weight)
                                   : total + term * (weight / share);
        }
        output.set(at, total);
      });
    });
  });
  return k.finish("RoiAlign", shape[0], /*updates=*/false);
}

void populateSamplingPatterns(const TypeConverter &converter,
                              RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerGridSample, lowerRoiAlign);
}

} // namespace qopt::lower
