#include "passes/cpu/kernels/Pixels.h"

#include "passes/codegen/Views.h"

using namespace mlir;

namespace qopt::cpu {

Pixels Pixels::of(Value source, Value target, ArrayRef<int64_t> steps,
                  bool mergesLines) {
  Layout input = *findLayout(source), output = *findLayout(target);
  Sizes shape = kernel::getSizes(target);
  SmallVector<Axis> axes;
  for (size_t i : llvm::reverse(llvm::seq(shape.size() - 1))) {
    int64_t step = i > 0 && !steps.empty() ? steps[i - 1] : 1;
    Axis axis{shape[i], input.strides[i] * step, output.strides[i]};
    Axis *last = axes.empty() || !mergesLines ? nullptr : &axes.back();
    if (last && last->extent == 1)
      *last = axis;
    else if (last && axis.continues(*last))
      last->extent *= axis.extent;
    else
      axes.push_back(axis);
  }
  return {SmallVector<Axis>(llvm::drop_begin(axes)), axes.front()};
}

Size Pixels::countLines() const {
  Size lines = 1;
  for (const Axis &axis : outer)
    lines *= axis.extent;
  return lines;
}

std::pair<Int, Int> Pixels::locate(Int line, Int position) const {
  Int input = position * along.inputStride;
  Int output = position * along.outputStride;
  auto left =
      llvm::count_if(outer, [](const Axis &axis) { return axis.extent != 1; });
  for (const Axis &axis : outer) {
    if (axis.extent == 1)
      continue;
    Int index = --left == 0 ? line : line % axis.extent;
    input = input + index * axis.inputStride;
    output = output + index * axis.outputStride;
    line = line / axis.extent;
  }
  return {input, output};
}

/// From one tap to the next, on each axis of the window.
static Sizes findTapStrides(kernel::ConvOp op) {
  Sizes strides =
      findLayout(op.getInput())->strides.view().drop_front().drop_back();
  for (auto [stride, dilation, taps] :
       llvm::zip(strides, op.getDilations(),
                 op.getWeights().getShapedType().getShape().drop_front()))
    stride *= taps > 1 ? dilation : 0;
  return strides;
}

static Sizes listTaps(kernel::ConvOp op, const Sizes &strides) {
  Sizes offsets = {Size(0)};
  for (auto [stride, taps] : llvm::zip(
           strides, op.getWeights().getShapedType().getShape().drop_front())) {
    Sizes outer = std::exchange(offsets, {});
    for (const Size &offset : outer)
      for (int64_t tap : llvm::seq(taps))
        offsets.push_back(offset + stride * tap);
  }
  return offsets;
}

Sizes findTapOffsets(kernel::ConvOp op) {
  return listTaps(op, findTapStrides(op));
}

WindowCode::WindowCode(kernel::ConvOp op) {
  Sizes strides = findTapStrides(op);
  ArrayRef<int64_t> window =
      op.getWeights().getShapedType().getShape().drop_front();
  int64_t reach = window.back();
  for (auto [stride, count] : llvm::zip(strides, window))
    reach += stride.isFixed() ? stride.get() * (count - 1) : 0;
  for (auto [stride, count] : llvm::zip(strides, window)) {
    if (stride.isFixed())
      continue;
    auto unit = static_cast<int64_t>(llvm::NextPowerOf2(reach));
    fields.emplace_back(unit, std::exchange(stride, unit));
    reach = unit * count - 1;
  }
  taps = listTaps(op, strides).toShape();
}

Int WindowCode::decode(Int code) const {
  Int offset = code.lift(0);
  for (const auto &[unit, stride] : llvm::reverse(fields)) {
    offset = offset + code / unit * stride;
    code = code % unit;
  }
  return offset + code;
}

} // namespace qopt::cpu
