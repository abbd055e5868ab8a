#include "passes/gpu/Nest.h"

#include "passes/codegen/Views.h"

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

bool RunEvaluator::isShared(Value value) const {
  if (nest.captured.contains(value))
    return true;
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return shared.contains(value.getDefiningOp());
  unsigned operand = argument.getArgNumber();
  return operand < nest.op.getNumDpsInputs() &&
         nest.accesses[operand].strides[*runLoop] == 0;
}

bool RunEvaluator::isShared(Operation *op) const {
  if (!runLoop || op->getNumRegions() > 0)
    return false;
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return index.getDim() != runLoop;
  return llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isShared(operand); });
}

/// Makes one access of a load that reads neighbours along the run. It may be
/// guarded as qopt-fuse-pads does it.
void RunEvaluator::gather(memref::LoadOp load) {
  auto guard = load->hasOneUse()
                   ? dyn_cast<arith::SelectOp>(*load->user_begin())
                   : nullptr;
  if (guard &&
      !(guard.getTrueValue() == load && isShared(guard.getCondition()) &&
        isShared(guard.getFalseValue())))
    guard = nullptr;
  Values indices =
      llvm::map_to_vector(load.getIndices(), [&](Value index) -> Value {
        auto safe = index.getDefiningOp<arith::SelectOp>();
        return guard && safe && safe.getCondition() == guard.getCondition()
                   ? safe.getTrueValue()
                   : index;
      });
  auto last = indices.empty() ? nullptr
                              : indices.back().getDefiningOp<linalg::IndexOp>();
  Layout layout = *findLayout(load.getMemRef());
  auto isAligned = [&](const Size &size) {
    return size.divideExactly(count).has_value();
  };
  if (!last || last.getDim() != runLoop || layout.strides.back() != 1 ||
      !isAligned(layout.offset) ||
      !llvm::all_of(layout.strides.view().drop_back(), isAligned) ||
      !llvm::all_of(llvm::drop_end(indices),
                    [&](Value index) { return isShared(index); }))
    return;
  Int offset = k.number(layout.offset);
  for (auto [index, stride] : llvm::zip(indices, layout.strides))
    offset = offset + Int{&k, arith::IndexCastUIOp::create(
                                  k, k.getI32Type(), mapping.lookup(index))} *
                          stride;
  gathered[load] =
      k.load(k.getInput(load.getMemRef()), offset, count,
             guard ? mapping.lookup(guard.getCondition()) : nullptr,
             guard ? mapping.lookup(guard.getFalseValue()) : nullptr);
  if (guard)
    gathered.try_emplace(guard, gathered.lookup(load));
}

Values RunEvaluator::evaluate(ArrayRef<Value> elements, int64_t position) {
  for (OpOperand *operand : nest.op.getOpOperandsMatchingBBargs())
    mapping.map(nest.op.getMatchingBlockArgument(operand),
                elements[operand->getOperandNumber()]);
  for (Value value : nest.captured) {
    if (mapping.contains(value))
      continue;
    if (isa<MemRefType>(value.getType()))
      mapping.map(value, rebuildView(k, value));
    else
      k.clone(*value.getDefiningOp(), mapping);
  }
  for (Operation &inner : nest.op.getBlock()->without_terminator()) {
    if (shared.contains(&inner))
      continue;
    if (position == 0 && isShared(&inner))
      shared.insert(&inner);
    else if (auto load = dyn_cast<memref::LoadOp>(inner);
             load && position == 0 && runLoop)
      gather(load);

    if (auto found = gathered.find(&inner); found != gathered.end()) {
      mapping.map(inner.getResult(0), found->second[position]);
    } else if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      Int place =
          runLoop ? nest.locateLoop(index.getDim(), first, across) +
                        (index.getDim() == runLoop ? position : 0)
                  : nest.locateLoop(index.getDim(), first + position, across);
      mapping.map(index.getResult(), place.toIndex());
    } else {
      // A region would otherwise keep the arguments of its last copy.
      inner.walk([&](Block *block) {
        for (Value argument : block->getArguments())
          mapping.erase(argument);
      });
      k.clone(inner, mapping);
    }
  }
  return llvm::map_to_vector(
      nest.op.getBlock()->getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookup(value); });
}

} // namespace qopt::simt
