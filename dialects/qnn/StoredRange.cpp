// Proven bounds on stored integers, for the ops that change them.

#include "dialects/qnn/QnnOps.h"

#include <cmath>
#include <numeric>

using namespace mlir;

namespace qopt::qnn {

static Interval join(Interval a, Interval b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}

StoredRange StoredRange::ofStorage(Type type) {
  QuantParams params = QuantParams::of(type);
  return {{{params.min, params.max}}};
}

Interval StoredRange::getHull() const {
  return std::accumulate(channels.begin(), channels.end(), channels[0], join);
}

int64_t StoredRange::getMagnitude() const {
  return std::max(-getHull().min, getHull().max);
}

int64_t StoredRange::getReach(const QuantParams &params, size_t channel) const {
  Interval bounds = (*this)[channel];
  int64_t zeroPoint = params.getZeroPoint(channel);
  return std::max(bounds.max - zeroPoint, zeroPoint - bounds.min);
}

int64_t StoredRange::getReach(const QuantParams &params) const {
  int64_t reach = 0;
  for (size_t channel : llvm::seq(params.getNumChannels()))
    reach = std::max(reach, getReach(params, channel));
  return reach;
}

bool StoredRange::fits(Type type) const {
  Interval storage = ofStorage(type)[0];
  return join(getHull(), storage) == storage;
}

/// Builds a range for `type` from each channel's bounds.
static StoredRange mapChannels(Type type,
                               function_ref<Interval(size_t)> bound) {
  StoredRange range;
  for (size_t channel : llvm::seq(QuantParams::of(type).getNumChannels()))
    range.channels.push_back(bound(channel));
  return range;
}

/// Visits each stored value of a quantized constant with its index on `axis`.
template <typename Visit>
static void forEachStored(Value constant, std::optional<int64_t> axis,
                          Visit visit) {
  RankedTensorType type = getTensorType(constant);
  IntegerView values(getConstant(constant), isUnsigned(type));
  int64_t total = type.getNumElements();
  int64_t channels = axis ? type.getDimSize(*axis) : 1;
  int64_t run =
      axis ? ShapedType::getNumElements(type.getShape().drop_front(*axis + 1))
           : total;
  for (int64_t index = 0, channel = 0; index < total;
       channel = (channel + 1) % channels)
    for (int64_t end = index + run; index < end; ++index)
      visit(channel, values[index]);
}

StoredRange ConstantOp::inferStoredRange(ArrayRef<StoredRange>) {
  if (getType().getNumElements() == 0)
    return StoredRange::ofStorage(getType());
  StoredRange range = mapChannels(
      getType(), [](size_t) { return Interval{INT64_MAX, INT64_MIN}; });
  forEachStored(getResult(), QuantParams::of(getType()).axis,
                [&](int64_t channel, int64_t value) {
                  Interval &bounds = range.channels[channel];
                  bounds = join(bounds, {value, value});
                });
  return range;
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

static StoredRange inferAccumulator(ContractionOpInterface op,
                                    ArrayRef<StoredRange> operands) {
  RankedTensorType type = getTensorType(op.getResult());
  // Other forms end in a requantize, which saturates.
  if (op.getBias() || !returnsAccumulator(op) ||
      !getTensorType(op.getWeights()).hasStaticShape())
    return StoredRange::ofStorage(type);

  // Padding adds the real value 0 to the input.
  int64_t inputZero = QuantParams::of(op.getInput()).getZeroPoint();
  Interval x = join(
      {operands[0][0].min - inputZero, operands[0][0].max - inputZero}, {0, 0});
  QuantParams weights = QuantParams::of(op.getWeights());
  auto times = [&](int64_t stored, size_t channel) {
    int64_t w = stored - weights.getZeroPoint(channel);
    return w < 0 ? Interval{w * x.max, w * x.min}
                 : Interval{w * x.min, w * x.max};
  };
  if (!getConstant(op.getWeights()))
    return mapChannels(type, [&](size_t channel) {
      Interval term = join(times(operands[1][channel].min, channel),
                           times(operands[1][channel].max, channel));
      return Interval{term.min * op.getReductionSize(),
                      term.max * op.getReductionSize()};
    });

  int64_t axis = op.getAxes().weightsOutput;
  StoredRange sums;
  sums.channels.assign(
      std::max<int64_t>(1, getTensorType(op.getWeights()).getDimSize(axis)),
      {0, 0});
  forEachStored(op.getWeights(), axis, [&](int64_t channel, int64_t stored) {
    Interval term = times(stored, channel);
    sums.channels[channel].min += term.min;
    sums.channels[channel].max += term.max;
  });
  return weights.axis ? sums : StoredRange{{sums.getHull()}};
}

StoredRange ConvOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return inferAccumulator(*this, operands);
}
StoredRange DenseOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return inferAccumulator(*this, operands);
}
StoredRange MatMulOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return inferAccumulator(*this, operands);
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

StoredRange AddOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  if (!hasAlignedScales(*this))
    return StoredRange::ofStorage(getType());
  return mapChannels(getType(), [&](size_t c) {
    return Interval{operands[0][c].min + operands[1][c].min,
                    operands[0][c].max + operands[1][c].max};
  });
}

StoredRange SubOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  if (!hasAlignedScales(*this))
    return StoredRange::ofStorage(getType());
  return mapChannels(getType(), [&](size_t c) {
    return Interval{operands[0][c].min - operands[1][c].max,
                    operands[0][c].max - operands[1][c].min};
  });
}

static Interval centre(const StoredRange &range, Value value) {
  int64_t zeroPoint = QuantParams::of(value).getZeroPoint();
  return {range[0].min - zeroPoint, range[0].max - zeroPoint};
}

StoredRange MulOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  Interval a = centre(operands[0], getLhs()), b = centre(operands[1], getRhs());
  auto [min, max] =
      std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
  return {{{min, max}}};
}

StoredRange DivOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  Interval a = join(centre(operands[0], getLhs()), {0, 0});
  Interval b = centre(operands[1], getRhs());
  return {{b.min >= 0 ? a : join(a, {-a.max, -a.min})}};
}

static StoredRange clampRange(StoredRange range, int64_t min, int64_t max) {
  for (Interval &bounds : range.channels)
    bounds = {std::min(std::max(bounds.min, min), max),
              std::min(std::max(bounds.max, min), max)};
  return range;
}

StoredRange ReluOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return clampRange(operands[0], QuantParams::of(getType()).getZeroPoint(),
                    INT64_MAX);
}

StoredRange ClipOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return clampRange(operands[0],
                    static_cast<int64_t>(getMin().convertToDouble()),
                    static_cast<int64_t>(getMax().convertToDouble()));
}

StoredRange ReinterpretOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return isQuantized(getInput().getType())
             ? StoredRange{{operands[0].getHull()}}
             : StoredRange::ofStorage(getType());
}

StoredRange RequantizeOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  QuantParams from = QuantParams::of(getInput());
  QuantParams to = QuantParams::of(getResult());
  StoredRange range;
  for (size_t c :
       llvm::seq(std::max(from.getNumChannels(), to.getNumChannels()))) {
    // Widened by the error of the f32 product.
    auto convert = [&](int64_t stored, double outward) {
      double real =
          static_cast<double>(stored - from.getZeroPoint(c)) * from.getScale(c);
      return to.quantize(real + outward * std::abs(real) * 0x1p-21, c);
    };
    range.channels.push_back(
        {convert(operands[0][c].min, -1), convert(operands[0][c].max, 1)});
  }
  return to.axis ? range : StoredRange{{range.getHull()}};
}

StoredRange ReduceSumOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  std::optional<int64_t> count = countReduced(getInput(), getAxes());
  // The proof then waits for the shapes.
  if (!count)
    return StoredRange::ofStorage(getType());
  int64_t terms = std::min<int64_t>(*count, UINT32_MAX);
  return {{{operands[0][0].min * terms, operands[0][0].max * terms}}};
}

//===----------------------------------------------------------------------===//
// Ops that select among their inputs' values
//===----------------------------------------------------------------------===//

static StoredRange includeFill(const StoredRange &range, const APFloat &value) {
  auto fill = static_cast<int64_t>(value.convertToDouble());
  return {{join(range.getHull(), {fill, fill})}};
}

StoredRange PadOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return includeFill(operands[0], getFill());
}

StoredRange ExtendOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return includeFill(operands[0], getFill());
}

StoredRange ResizeOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  return getQuantizationRule() == QuantizationRule::KeepsScale
             ? operands[0]
             : StoredRange::ofStorage(getType());
}

StoredRange ConcatOp::inferStoredRange(ArrayRef<StoredRange> operands) {
  if (!hasAlignedScales(*this))
    return StoredRange::ofStorage(getType());
  Interval hull = operands[0].getHull();
  for (const StoredRange &operand : operands)
    hull = join(hull, operand.getHull());
  return {{hull}};
}

} // namespace qopt::qnn
