#include "passes/cpu/kernels/Pixels.h"

#include "passes/codegen/Views.h"

using namespace mlir;

namespace qopt::cpu {

Pixels Pixels::of(Value source, Value target, ArrayRef<int64_t> steps,
                  bool mergesLines) {
  StaticLayout input = *getStaticLayout(source);
  StaticLayout output = *getStaticLayout(target);
  ArrayRef<int64_t> shape = cast<ShapedType>(target.getType()).getShape();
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

int64_t Pixels::countLines() const {
  int64_t lines = 1;
  for (const Axis &axis : outer)
    lines *= axis.extent;
  return lines;
}

std::pair<Int, Int> Pixels::locate(Int line, Int position) const {
  Int input = position * along.inputStride;
  Int output = position * along.outputStride;
  int64_t left = countLines();
  for (const Axis &axis : outer) {
    if (axis.extent == 1)
      continue;
    left /= axis.extent;
    Int index = left == 1 ? line : line % axis.extent;
    input = input + index * axis.inputStride;
    output = output + index * axis.outputStride;
    line = line / axis.extent;
  }
  return {input, output};
}

SmallVector<int64_t> findTapOffsets(kernel::ConvOp op) {
  StaticLayout input = *getStaticLayout(op.getInput());
  SmallVector<int64_t> offsets = {0};
  for (auto [axis, dilation] : llvm::enumerate(op.getDilations())) {
    SmallVector<int64_t> outer = std::exchange(offsets, {});
    for (int64_t offset : outer)
      for (int64_t tap :
           llvm::seq(op.getWeights().getShapedType().getDimSize(axis + 1)))
        offsets.push_back(offset + tap * dilation * input.strides[axis + 1]);
  }
  return offsets;
}

} // namespace qopt::cpu
