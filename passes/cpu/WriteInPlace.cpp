#include "dialects/kernel/Sizes.h"
#include "passes/codegen/Views.h"
#include "passes/cpu/Layouts.h"
#include "passes/cpu/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_WRITEINPLACEPASS
#include "passes/cpu/Passes.h.inc"

namespace {
using memref::SubViewOp;

bool isPlainSlice(SubViewOp view) {
  return view && kernel::findSizes(view.getMixedOffsets()) &&
         view.hasUnitStride() &&
         view.getType().getRank() == view.getSourceType().getRank();
}

/// Where `view` starts in its root, if only plain slices lead to it.
std::optional<Sizes> findCorner(Value view) {
  Sizes corner(cast<MemRefType>(view.getType()).getRank(), Size(0));
  while (isPlainSlice(view.getDefiningOp<SubViewOp>())) {
    auto slice = view.getDefiningOp<SubViewOp>();
    Sizes offsets = *kernel::findSizes(slice.getMixedOffsets());
    for (auto [total, offset] : llvm::zip(corner, offsets))
      total += offset;
    view = slice.getSource();
  }
  return view == getRootBuffer(view) ? std::optional(corner) : std::nullopt;
}

bool areDisjoint(Value first, Value second) {
  auto firstCorner = findCorner(first), secondCorner = findCorner(second);
  if (!firstCorner || !secondCorner)
    return false;
  for (auto [a, aSize, b, bSize] :
       llvm::zip(*firstCorner, kernel::getSizes(first), *secondCorner,
                 kernel::getSizes(second)))
    if ((b - a - aSize).isNeverNegative() || (a - b - bSize).isNeverNegative())
      return true;
  return false;
}

bool mayWrite(OpOperand *access) {
  auto op = dyn_cast<MemoryEffectOpInterface>(access->getOwner());
  return !op || op.getEffectOnValue<MemoryEffects::Write>(access->get());
}

bool isConstantFill(Operation *op, Value buffer) {
  auto fill = dyn_cast<linalg::FillOp>(op);
  return fill && fill.output() == buffer &&
         matchPattern(fill.value(), m_Constant());
}

/// Moves `op`, and what it depends on, to just before `anchor` if it is later.
void hoist(Operation *op, Operation *anchor) {
  if (!op || op->getBlock() != anchor->getBlock() ||
      op->isBeforeInBlock(anchor))
    return;
  for (Value operand : op->getOperands())
    hoist(operand.getDefiningOp(), anchor);
  op->moveBefore(anchor);
}

/// Narrows `fill` to what lies around `inside`, where that saves more than the
/// extra tasks cost.
void fillOnlyAround(linalg::FillOp fill, Value inside) {
  constexpr int64_t kMinElements = 1 << 15;
  Sizes shape = kernel::getSizes(inside), corner = *findCorner(inside);
  Sizes sizes = kernel::getSizes(fill.output()), offsets(sizes.size(), Size(0));
  // Margins within a row would be many short runs.
  if (multiplyAll(shape).estimate() < kMinElements ||
      sizes.back() != shape.back())
    return;
  ImplicitLocOpBuilder b(fill.getLoc(), fill);
  for (auto [axis, size] : llvm::enumerate(shape)) {
    Size end = corner[axis] + size;
    for (const auto &[first, count] :
         {std::pair<Size, Size>(0, corner[axis]), {end, sizes[axis] - end}}) {
      offsets[axis] = first;
      sizes[axis] = count;
      if (count != 0)
        linalg::FillOp::create(
            b, fill.value(), cpu::buildView(b, fill.output(), offsets, sizes));
    }
    offsets[axis] = corner[axis];
    sizes[axis] = size;
  }
  fill.erase();
}

void writeInPlace(memref::CopyOp copy) {
  auto source = copy.getSource().getDefiningOp<memref::AllocOp>();
  Value target = copy.getTarget(), root = getRootBuffer(target);
  Block *block = copy->getBlock();
  if (!source || source->getBlock() != block || source.getResult() == root ||
      !findCorner(target) || !findLayout(target) ||
      !cast<MemRefType>(root.getType()).getLayout().isIdentity() ||
      !cpu::takesAnyLayout(source))
    return;
  auto getStep = [&](OpOperand *access) {
    return block->findAncestorOpInBlock(*access->getOwner());
  };

  Operation *last = copy;
  SmallPtrSet<Operation *, 8> users;
  for (OpOperand *access : cpu::findAccesses(source)) {
    Operation *step = getStep(access);
    if (copy->isBeforeInBlock(step) && mayWrite(access))
      return;
    last = last->isBeforeInBlock(step) ? step : last;
    users.insert(step);
  }
  SmallVector<Operation *> earlier;
  for (OpOperand *access : cpu::findAccesses(root)) {
    Operation *step = getStep(access);
    if (!step)
      return;
    if (step == copy || step->isBeforeInBlock(source) ||
        last->isBeforeInBlock(step))
      continue;
    // Loops vectorize only if what they read and write are separate buffers.
    if (users.contains(step) && isa<linalg::LinalgOp>(step))
      return;
    bool isEarlier = step->isBeforeInBlock(copy);
    // Before the copy, it would meet the source's values in the slice. After
    // it, a write would reach the source's readers.
    bool conflicts = isEarlier ? !isConstantFill(step, root) : mayWrite(access);
    if (conflicts && !areDisjoint(access->get(), target))
      return;
    if (isEarlier)
      earlier.push_back(step);
  }
  // A pad's fill can go first, if it passes no other use of its buffer.
  bool isFilled = llvm::any_of(
      earlier, [&](Operation *step) { return isConstantFill(step, root); });
  if (isFilled && earlier.size() > 1)
    return;

  hoist(target.getDefiningOp(), source);
  if (isFilled) {
    hoist(earlier.front(), source);
    fillOnlyAround(cast<linalg::FillOp>(earlier.front()), target);
  }
  copy.erase();
  cpu::replaceWithView(source, target);
}

struct WriteInPlacePass final : impl::WriteInPlacePassBase<WriteInPlacePass> {
  void runOnOperation() override {
    SmallVector<memref::CopyOp> copies;
    getOperation().walk([&](memref::CopyOp copy) { copies.push_back(copy); });
    llvm::for_each(copies, writeInPlace);
  }
};
} // namespace
} // namespace qopt
