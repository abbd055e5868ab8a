#include "passes/gpu/StreamedInput.h"

using namespace mlir;

namespace qopt::simt {

/// The widest swizzle.
static constexpr int64_t kMaxStepBytes = 128;

/// The one that takes least time, if a step costs as much as 32 more bytes.
static int64_t chooseStepBytes(int64_t tapBytes) {
  return std::min({kMaxStepBytes, kMaxStepBytes / 2, kMmaBytes},
                  [&](int64_t a, int64_t b) {
                    return llvm::divideCeil(tapBytes, a) * (a + kMmaBytes) <
                           llvm::divideCeil(tapBytes, b) * (b + kMmaBytes);
                  });
}

std::optional<StreamedInput> StreamedInput::plan(kernel::ConvOp op) {
  ConvSizes sizes(op);
  Sizes input = kernel::getSizes(op.getInput()),
        output = kernel::getSizes(op.getInit());
  ArrayRef<int64_t> weights = op.getWeights().getShapedType().getShape(),
                    pads = op.getPads();
  StreamedInput plan;
  plan.groups = sizes.groups;
  plan.elementBytes = sizes.elementBytes;
  plan.tapBytes = sizes.channels * sizes.elementBytes;
  plan.images = sizes.pixels;
  plan.imageBytes = sizes.groups * plan.tapBytes;
  if (sizes.taps > 1 || input.view().drop_back() != output.view().drop_back() ||
      !llvm::all_of(pads, std::logical_not())) {
    plan.images = input.front();
    size_t rank = op.getStrides().size();
    for (size_t i : llvm::reverse(llvm::seq(rank))) {
      plan.axes.push_back({input[i + 1], output[i + 1], plan.imageBytes,
                           weights[i + 1], op.getStrides()[i],
                           op.getDilations()[i], pads[i], pads[rank + i]});
      plan.imageBytes *= input[i + 1];
    }
    Axis &last = plan.axes.front();
    if (sizes.groups == 1 && last.dilation == 1 &&
        last.before + last.after == 0 && plan.tapBytes % kMaxStepBytes != 0) {
      last.size -= last.getReach();
      plan.tapBytes *= std::exchange(last.taps, 1);
    }
  }
  for (const Axis &axis : plan.axes)
    plan.taps *= axis.taps;
  plan.stepBytes = chooseStepBytes(plan.tapBytes);
  plan.stepsPerTap = llvm::divideCeilSigned(plan.tapBytes, plan.stepBytes);

  // A step that ends in the next group has zeros for weights there, but these
  // would not cancel an infinity.
  bool mixesFloats = sizes.elementBytes > 1 && sizes.groups > 1 &&
                     plan.tapBytes % plan.stepBytes != 0;
  constexpr int64_t kMaxClasses = 256;
  if (mixesFloats || !plan.fitsLimits() ||
      (op.getInputZeroPoint() != 0 && plan.countClasses() > kMaxClasses))
    return std::nullopt;
  return plan;
}

/// Those of cuTensorMapEncodeIm2col, and of the instruction's offsets.
bool StreamedInput::fitsLimits() const {
  constexpr int64_t kMaxStep = 8, kBitsForAllAxes = 16;
  return axes.size() <= 3 && llvm::all_of(axes, [&](const Axis &axis) {
           int64_t bits = kBitsForAllAxes / static_cast<int64_t>(axes.size());
           // A map cannot describe an empty image, which padding could give
           // results.
           bool mayBeEmpty = !axis.size.isFixed() &&
                             axis.before + axis.after > axis.getReach();
           return axis.step <= kMaxStep && !mayBeEmpty &&
                  llvm::isIntN(bits, -axis.before) &&
                  llvm::isIntN(bits, axis.after - axis.getReach()) &&
                  llvm::isUIntN(bits, axis.getReach());
         });
}

TensorMap StreamedInput::getMap(int64_t boxRows) const {
  TensorMap map{
      elementBytes, stepBytes, boxRows, {groups * tapBytes / elementBytes},
      {},           {},        {},      {}};
  for (const Axis &axis : axes) {
    map.sizes.push_back(axis.size);
    map.strides.push_back(axis.strideBytes);
    map.steps.push_back(axis.step);
    map.lower.push_back(-axis.before);
    map.upper.push_back(axis.after - axis.getReach());
  }
  map.sizes.push_back(images);
  map.strides.push_back(imageBytes);
  return map;
}

SmallVector<Int> StreamedInput::locate(Int pixel) const {
  SmallVector<Int> position;
  for (const Axis &axis : axes) {
    position.push_back(pixel % axis.results * axis.step + -axis.before);
    pixel = pixel / axis.results;
  }
  position.push_back(pixel);
  return position;
}

SmallVector<Int> StreamedInput::findShifts(Int step) const {
  SmallVector<Int> shifts;
  Int tap = step / stepsPerTap;
  for (const Axis &axis : axes) {
    shifts.push_back(tap % axis.taps * axis.dilation);
    tap = tap / axis.taps;
  }
  return shifts;
}

Int StreamedInput::findChannel(Int group, Int step) const {
  return group * (tapBytes / elementBytes) +
         step % stepsPerTap * (stepBytes / elementBytes);
}

int64_t StreamedInput::countClasses() const {
  int64_t count = 1;
  for (const Axis &axis : axes)
    count *= axis.countClasses();
  return count;
}

Int StreamedInput::classify(Int pixel) const {
  Int number = pixel.lift(0);
  int64_t inner = 1;
  for (auto [axis, start] : llvm::zip(axes, locate(pixel))) {
    auto countTaps = [&, dilation = axis.dilation](Int outside,
                                                   int64_t padding) {
      Int zero = outside.lift(0);
      return padding == 0
                 ? zero
                 : (outside.apply<arith::MaxSIOp>(zero) + (dilation - 1)) /
                       dilation;
    };
    Int front = countTaps(start * -1, axis.before);
    Int back = countTaps(start + (axis.getReach() + 1 - axis.size), axis.after);
    number =
        number + (back * (axis.countLost(axis.before) + 1) + front) * inner;
    inner *= axis.countClasses();
  }
  return number;
}

std::vector<int32_t> StreamedInput::listCorrections(ArrayRef<int8_t> weights,
                                                    int32_t zeroPoint) const {
  auto isInside = [&](int64_t number, int64_t tap) {
    return llvm::all_of(axes, [&](const Axis &axis) {
      int64_t own = std::exchange(number, number / axis.countClasses()) %
                    axis.countClasses();
      int64_t place = std::exchange(tap, tap / axis.taps) % axis.taps;
      int64_t fronts = axis.countLost(axis.before) + 1;
      return place >= own % fronts && place < axis.taps - own / fronts;
    });
  };
  std::vector<int64_t> tapTotals(weights.size() / tapBytes);
  for (auto [index, weight] : llvm::enumerate(weights))
    tapTotals[index / tapBytes] += weight;
  auto filters = static_cast<int64_t>(tapTotals.size()) / taps;
  std::vector<int64_t> totals(countClasses() * filters);
  for (int64_t number : llvm::seq(countClasses()))
    for (int64_t tap : llvm::seq(taps))
      if (isInside(number, tap))
        for (int64_t filter : llvm::seq(filters))
          totals[number * filters + filter] -=
              zeroPoint * tapTotals[filter * taps + tap];
  return {totals.begin(), totals.end()};
}

} // namespace qopt::simt
