#include "passes/codegen/LoopNest.h"

#include "dialects/kernel/KernelOps.h"
#include "passes/codegen/Views.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

using namespace mlir;

namespace qopt {

Walk::Walk(const Loops &loops, ArrayRef<Size> extents, ArrayRef<Size> strides) {
  for (unsigned loop : llvm::reverse(loops)) {
    if (!segments.empty() &&
        strides[loop] == segments.back().stride * segments.back().extent)
      segments.back().extent *= extents[loop];
    else
      segments.push_back({extents[loop], strides[loop]});
  }
}

Int Walk::at(Int position) const {
  Int offset = position.lift(0);
  for (const Segment &segment : segments) {
    bool isLast = &segment == &segments.back();
    if (segment.stride != 0)
      offset = offset +
               (isLast ? position : position % segment.extent) * segment.stride;
    if (!isLast)
      position = position / segment.extent;
  }
  return offset;
}

bool Walk::isLinear(const Size &stride) const {
  return segments.empty() ||
         (segments.size() == 1 && segments.front().stride == stride);
}

std::optional<Size> Walk::getRunStride(const Size &count) const {
  if (segments.empty())
    return 0;
  if (!segments.front().extent.divideExactly(count))
    return std::nullopt;
  return segments.front().stride;
}

bool Walk::startsRunsAligned(int64_t count, int64_t alignment) const {
  return llvm::all_of(segments, [&](const Segment &segment) {
    int64_t steps = &segment == &segments.front() ? count : 1;
    return segment.stride * steps % alignment == 0;
  });
}

bool Access::isVector(int64_t count) const {
  return count == 1 ||
         (along.getRunStride(count) == Size(1) && offset % count == 0 &&
          along.startsRunsAligned(count, count) &&
          across.startsRunsAligned(1, count));
}

static bool isLinear(AffineMap map) {
  bool hasDivision = false;
  map.walkExprs([&](AffineExpr index) {
    hasDivision |=
        llvm::is_contained({AffineExprKind::Mod, AffineExprKind::FloorDiv,
                            AffineExprKind::CeilDiv},
                           index.getKind());
  });
  return !hasDivision;
}

std::optional<LoopNest>
LoopNest::analyze(linalg::LinalgOp op, function_ref<void(StringRef)> refuse) {
  auto fail = [&](StringRef cause) {
    if (refuse)
      refuse(cause);
    return std::nullopt;
  };
  LoopNest nest;
  nest.op = op;
  getUsedValuesDefinedAbove(op->getRegions(), nest.captured);
  for (Value value : llvm::concat<const Value>(
           SmallVector<Value>(op->getOperands()), nest.captured))
    if (isa<MemRefType>(value.getType())
            ? !findLayout(value)
            : !matchPattern(value, m_Constant()) &&
                  !value.getDefiningOp<kernel::SizeOp>())
      return fail("needs constant scalars, and buffers of static layout");
  nest.extents = kernel::getLoopSizes(op);

  for (OpOperand &operand : op->getOpOperands()) {
    Access &access = nest.accesses.emplace_back();
    access.strides.assign(op.getNumLoops(), 0);
    if (op.isScalar(&operand))
      continue;
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!isLinear(map))
      return fail("needs indexing maps without division");
    Layout layout = *findLayout(operand.get());
    SmallVector<int64_t> position(op.getNumLoops(), 0);
    auto locate = [&] {
      SmallVector<int64_t, 4> indices = map.compose(position);
      return std::inner_product(indices.begin(), indices.end(),
                                layout.strides.begin(), layout.offset);
    };
    access.root = getRootBuffer(operand.get());
    access.offset = locate();
    for (auto [index, stride] : llvm::zip(position, access.strides)) {
      index = 1;
      stride = locate() - access.offset;
      index = 0;
    }
  }
  return nest;
}

Loops LoopNest::getParallelLoops() const {
  Loops loops;
  op.getParallelDims(loops);
  llvm::erase_if(loops, [&](unsigned loop) { return extents[loop] == 1; });
  ArrayRef<Size> strides = accesses[op.getNumDpsInputs()].strides;
  llvm::stable_sort(loops, [&](unsigned a, unsigned b) {
    return strides[a].estimate() > strides[b].estimate();
  });
  return loops;
}

Loops LoopNest::getReductionLoops() const {
  Loops loops;
  op.getReductionDims(loops);
  llvm::erase_if(loops, [&](unsigned loop) { return extents[loop] == 1; });
  return loops;
}

Size LoopNest::count(ArrayRef<unsigned> loops) const {
  Size product = 1;
  for (unsigned loop : loops)
    product *= extents[loop];
  return product;
}

void LoopNest::split(const Loops &along, const Loops &across) {
  alongLoops = along;
  acrossLoops = across;
  for (Access &access : accesses) {
    access.along = Walk(along, extents, access.strides);
    access.across = Walk(across, extents, access.strides);
  }
}

bool LoopNest::reads(unsigned operand) const {
  return op.payloadUsesValueFromOperand(&op->getOpOperand(operand));
}

Int LoopNest::locateLoop(unsigned loop, Int along, Int across) const {
  Sizes unit(extents.size(), Size(0));
  unit[loop] = 1;
  Int first = Walk(alongLoops, extents, unit).at(along);
  return first + Walk(acrossLoops, extents, unit).at(across);
}

Operation *LoopNest::findCombiner() const {
  Value sofar = op.getRegionOutputArgs().front();
  Operation *combiner =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  bool combines = sofar.hasOneUse() && *sofar.user_begin() == combiner &&
                  combiner->hasOneUse() && arith::getNeutralElement(combiner);
  return combines ? combiner : nullptr;
}

} // namespace qopt
