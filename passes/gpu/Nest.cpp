#include "passes/gpu/Nest.h"

#include "passes/codegen/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace qopt::simt {

int64_t getWidestBytes(const LoopNest &nest) {
  int64_t widest = 1;
  for (const Access &access : nest.accesses)
    if (access.along.getRunStride(1) != Size(0))
      widest = std::max(widest, getElementBytes(access.root));
  return widest;
}

static SmallVector<Int> locateRun(const Access &access, Int along, Int across,
                                  int64_t count) {
  Int base = access.across.at(across) + access.offset;
  SmallVector<Int> offsets = {base + access.along.at(along)};
  std::optional<Size> stride = access.along.getRunStride(count);
  for (int64_t i = 1; i < count; ++i)
    offsets.push_back(stride ? offsets.front() + i * *stride
                             : base + access.along.at(along + i));
  return offsets;
}

Values loadRun(Kernel &k, const LoopNest &nest, unsigned operand, Int along,
               Int across, int64_t count) {
  const Access &access = nest.accesses[operand];
  if (!access.root)
    return Values(
        count,
        k.clone(*nest.op->getOperand(operand).getDefiningOp())->getResult(0));
  Value buffer = k.getInput(access.root);
  Int first = locateRun(access, along, across, 1).front();
  if (access.isVector(count))
    return k.load(buffer, first, count);
  if (access.along.getRunStride(count) == 0)
    return Values(count, k.load(buffer, first, 1).front());
  return llvm::map_to_vector(
      locateRun(access, along, across, count),
      [&](Int offset) { return k.load(buffer, offset, 1).front(); });
}

void storeRun(Kernel &k, const LoopNest &nest, unsigned operand, Int along,
              Int across, ValueRange values) {
  const Access &access = nest.accesses[operand];
  Value buffer = k.getOutput(access.root);
  auto count = static_cast<int64_t>(values.size());
  if (access.isVector(count))
    return k.store(buffer, locateRun(access, along, across, 1).front(), values);
  for (auto [offset, value] :
       llvm::zip(locateRun(access, along, across, count), values))
    k.store(buffer, offset, value);
}

/// Repeats the host's `view` inside a kernel.
static Value rebuildView(Kernel &k, Value view) {
  auto type = cast<MemRefType>(view.getType());
  Layout layout = *findLayout(view);
  Sizes offset = {layout.offset};
  auto strided = StridedLayoutAttr::get(k.getContext(), offset.toShape()[0],
                                        layout.strides.toShape());
  OpFoldResult start = kernel::buildSizes(k, offset)[0];
  SmallVector<OpFoldResult> sizes =
      kernel::buildSizes(k, kernel::getSizes(view));
  return memref::ReinterpretCastOp::create(
      k, MemRefType::get(type.getShape(), type.getElementType(), strided),
      k.getInput(view), start, sizes, kernel::buildSizes(k, layout.strides));
}

Values evaluateBody(Kernel &k, const LoopNest &nest, ArrayRef<Value> elements,
                    Int along, Int across) {
  IRMapping mapping;
  for (OpOperand *operand : nest.op.getOpOperandsMatchingBBargs())
    mapping.map(nest.op.getMatchingBlockArgument(operand),
                elements[operand->getOperandNumber()]);
  for (Value value : nest.captured) {
    if (isa<MemRefType>(value.getType()))
      mapping.map(value, rebuildView(k, value));
    else
      k.clone(*value.getDefiningOp(), mapping);
  }
  for (Operation &inner : nest.op.getBlock()->without_terminator()) {
    auto index = dyn_cast<linalg::IndexOp>(inner);
    if (!index) {
      k.clone(inner, mapping);
      continue;
    }
    Int position = nest.locateLoop(index.getDim(), along, across);
    mapping.map(index.getResult(), position.toIndex());
  }
  return llvm::map_to_vector(
      nest.op.getBlock()->getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookup(value); });
}

} // namespace qopt::simt
