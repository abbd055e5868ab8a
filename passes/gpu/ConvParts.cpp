#include "passes/gpu/ConvParts.h"

#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace qopt::simt {

ConvSizes::ConvSizes(kernel::ConvOp op) : groups(op.getGroupsAttr().getInt()) {
  ArrayRef<int64_t> weights = op.getWeights().getShapedType().getShape();
  pixels =
      ShapedType::getNumElements(op.getInit().getType().getShape().drop_back());
  taps = ShapedType::getNumElements(weights.drop_front().drop_back());
  channels = weights.back();
  filters = weights.front() / groups;
}

Window::Window(Kernel &k, kernel::ConvOp op, Int pixel)
    : k(&k), origin(k.number(0)) {
  ArrayRef<int64_t> input = op.getInput().getType().getShape();
  ArrayRef<int64_t> output = op.getInit().getType().getShape();
  ArrayRef<int64_t> weights = op.getWeights().getShapedType().getShape();
  ArrayRef<int64_t> pads = op.getPads();
  size_t rank = op.getStrides().size();
  int64_t stride = input.back();
  if (input.drop_back() == output.drop_back() && ConvSizes(op).taps == 1 &&
      llvm::all_of(pads, std::logical_not())) {
    origin = pixel * stride;
    return;
  }
  for (size_t i : llvm::reverse(llvm::seq(rank))) {
    // It wraps around in the padding, where it then compares as too large.
    Int start = pixel % output[i + 1] * op.getStrides()[i] + -pads[i];
    axes.push_back({start, weights[i + 1], op.getDilations()[i], input[i + 1],
                    stride, pads[i] + pads[rank + i] > 0});
    origin = origin + start * stride;
    pixel = pixel / output[i + 1];
    stride *= input[i + 1];
  }
  origin = origin + pixel * stride;
}

Window::Tap Window::locate(Int tap) const {
  Int offset = k->number(0);
  Value isInside;
  for (const Axis &axis : axes) {
    Int shift = tap % axis.taps * axis.dilation;
    offset = offset + shift * axis.stride;
    if (axis.isPadded)
      isInside = k->both(isInside, axis.start + shift < axis.size);
    tap = tap / axis.taps;
  }
  return {origin + offset, isInside};
}

/// Whether the epilogue can stay in integers, which keeps large sums exact.
static bool onlyAddsIntegers(kernel::ConvOp op) {
  return op.getInit().getType().getElementType().isInteger(32) &&
         op.getInput().getType().getElementType().isInteger() &&
         !op.readsInit() && !op.getMin() && !op.getMax() &&
         llvm::all_of(op.getScales(), [](float scale) { return scale == 1; }) &&
         llvm::all_of(op.getBias(), [](float bias) {
           return bias == std::rint(bias) && std::abs(bias) < 0x1p31F;
         });
}

ConvEpilogue::ConvEpilogue(Kernel &k, kernel::ConvOp op,
                           std::vector<int32_t> additions)
    : k(k), op(op), output(k.getOutput(op.getInit())) {
  if (onlyAddsIntegers(op)) {
    for (auto [addition, term] : llvm::zip(additions, op.getBias()))
      addition = static_cast<int32_t>(int64_t{addition} + std::lrint(term) +
                                      op.getZeroPoint());
  } else {
    scales = addParameter(op.getScales());
    bias = addParameter(op.getBias());
  }
  corrections = addParameter<int32_t>(additions);
}

template <typename T>
Value ConvEpilogue::addParameter(ArrayRef<T> values) {
  if (!llvm::all_equal(values))
    return k.addTable(values);
  if constexpr (std::is_same_v<T, float>)
    return k.real(values.front());
  else
    return k.number(values.front()).value;
}

Values ConvEpilogue::loadParameter(Value parameter, Int channel,
                                   int64_t count) {
  return parameter && isa<MemRefType>(parameter.getType())
             ? k.load(parameter, channel, count)
             : Values(count, parameter);
}

Value ConvEpilogue::addResidual(Value y, Value stored) {
  if (!stored.getType().isF32())
    stored = arith::SIToFPOp::create(
        k, k.getF32Type(),
        lower::buildWidened(k, stored, op.getSumUnsigned(),
                            k.number(op.getSumZeroPoint()).value));
  return math::FmaOp::create(k, stored,
                             k.real(op.getSumScale()->convertToFloat()), y);
}

Value ConvEpilogue::convertResult(Value y) {
  Type type = op.getInit().getType().getElementType();
  auto zeroPoint = static_cast<float>(op.getZeroPoint());
  float min = op.getMin() ? op.getMin()->convertToFloat() : -INFINITY;
  float max = op.getMax() ? op.getMax()->convertToFloat() : INFINITY;
  if (type.isInteger()) {
    float lowest = !type.isInteger(8)       ? -0x1p31F
                   : op.getResultUnsigned() ? 0
                                            : INT8_MIN;
    float highest =
        type.isInteger(8) ? lowest + UINT8_MAX : std::nextafter(0x1p31F, 0.0F);
    min = std::clamp(min, lowest - zeroPoint, highest - zeroPoint);
    max = std::clamp(max, lowest - zeroPoint, highest - zeroPoint);
  }
  if (min != -INFINITY)
    y = type.isF32() ? arith::MaximumFOp::create(k, y, k.real(min)).getResult()
                     : arith::MaxNumFOp::create(k, y, k.real(min));
  if (max != INFINITY)
    y = arith::MinimumFOp::create(k, y, k.real(max));

  if (type.isInteger(8)) {
    // Beside this number a float has no fraction, so the sum rounds y into the
    // lowest bits. A conversion would run at a fraction of that rate.
    constexpr float kWholeNumbers = 0x1.8p23F;
    y = arith::AddFOp::create(k, y, k.real(kWholeNumbers + zeroPoint));
    return arith::TruncIOp::create(
        k, type, arith::BitcastOp::create(k, k.getI32Type(), y));
  }
  if (zeroPoint != 0)
    y = arith::AddFOp::create(k, y, k.real(zeroPoint));
  if (type.isF32())
    return y;
  return arith::FPToSIOp::create(k, type, math::RoundEvenOp::create(k, y));
}

void ConvEpilogue::write(Int channel, ArrayRef<Run> runs) {
  auto count = static_cast<int64_t>(runs.front().sums.size());
  auto locate = [&](const Run &run) {
    return run.row * op.getInit().getType().getShape().back() + channel;
  };
  // All loads come first, since none can move above a store to the same buffer.
  SmallVector<Values> residuals;
  for (const Run &run : runs)
    residuals.push_back(op.readsInit() ? k.load(output, locate(run), count)
                                       : Values());
  Values additions = loadParameter(corrections, channel, count);
  Values factors = loadParameter(scales, channel, count);
  Values terms = loadParameter(bias, channel, count);

  for (auto [run, residual] : llvm::zip(runs, residuals)) {
    Values results = run.sums;
    for (auto [i, y] : llvm::enumerate(results)) {
      if (y.getType().isInteger())
        y = k.createOrFold<arith::AddIOp>(y, additions[i]);
      if (!scales)
        continue;
      if (y.getType().isInteger())
        y = arith::SIToFPOp::create(k, k.getF32Type(), y);
      y = math::FmaOp::create(k, y, factors[i], terms[i]);
      y = convertResult(op.readsInit() ? addResidual(y, residual[i]) : y);
    }
    Int offset = locate(run);
    k.when(run.isInside, [&] { k.store(output, offset, results); });
  }
}

} // namespace qopt::simt
