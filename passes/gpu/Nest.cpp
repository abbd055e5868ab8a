#include "passes/gpu/Nest.h"

#include "passes/codegen/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

using namespace mlir;

namespace qopt::simt {

Walk::Walk(const Loops &loops, ArrayRef<int64_t> extents,
           ArrayRef<int64_t> strides) {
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

bool Walk::isLinear(int64_t stride) const {
  return segments.empty() ||
         (segments.size() == 1 && segments.front().stride == stride);
}

std::optional<int64_t> Walk::getRunStride(int64_t count) const {
  if (segments.empty())
    return 0;
  if (segments.front().extent % count != 0)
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
  return count == 1 || (along.getRunStride(count) == 1 && offset % count == 0 &&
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

std::optional<Nest> Nest::analyze(linalg::LinalgOp op) {
  auto refuse = [&](StringRef cause) {
    op.emitOpError(cause);
    return std::nullopt;
  };
  Nest nest;
  nest.op = op;
  nest.extents = op.getStaticLoopRanges();
  getUsedValuesDefinedAbove(op->getRegions(), nest.captured);
  for (Value value :
       llvm::concat<const Value>(Values(op->getOperands()), nest.captured))
    if (isa<MemRefType>(value.getType()) ? !getStaticLayout(value)
                                         : !matchPattern(value, m_Constant()))
      return refuse("needs constant scalars, and buffers of static layout");

  for (OpOperand &operand : op->getOpOperands()) {
    Access &access = nest.accesses.emplace_back();
    access.strides.assign(op.getNumLoops(), 0);
    if (op.isScalar(&operand))
      continue;
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!isLinear(map))
      return refuse("needs indexing maps without division");
    StaticLayout layout = *getStaticLayout(operand.get());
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

Loops Nest::getParallelLoops() const {
  Loops loops;
  op.getParallelDims(loops);
  llvm::erase_if(loops, [&](unsigned loop) { return extents[loop] == 1; });
  ArrayRef<int64_t> strides = accesses[op.getNumDpsInputs()].strides;
  llvm::stable_sort(
      loops, [&](unsigned a, unsigned b) { return strides[a] > strides[b]; });
  return loops;
}

Loops Nest::getReductionLoops() const {
  Loops loops;
  op.getReductionDims(loops);
  llvm::erase_if(loops, [&](unsigned loop) { return extents[loop] == 1; });
  return loops;
}

int64_t Nest::count(ArrayRef<unsigned> loops) const {
  int64_t product = 1;
  for (unsigned loop : loops)
    product *= extents[loop];
  return product;
}

void Nest::split(const Loops &along, const Loops &across) {
  alongLoops = along;
  acrossLoops = across;
  for (Access &access : accesses) {
    access.along = Walk(along, extents, access.strides);
    access.across = Walk(across, extents, access.strides);
  }
}

int64_t Nest::getWidestBytes() const {
  int64_t widest = 1;
  for (const Access &access : accesses)
    if (access.along.getRunStride(1) != 0)
      widest = std::max(widest, getElementBytes(access.root));
  return widest;
}

bool Nest::reads(unsigned operand) const {
  return op.payloadUsesValueFromOperand(&op->getOpOperand(operand));
}

static SmallVector<Int> locateRun(const Access &access, Int along, Int across,
                                  int64_t count) {
  Int base = access.across.at(across) + access.offset;
  SmallVector<Int> offsets = {base + access.along.at(along)};
  std::optional<int64_t> stride = access.along.getRunStride(count);
  for (int64_t i = 1; i < count; ++i)
    offsets.push_back(stride ? offsets.front() + i * *stride
                             : base + access.along.at(along + i));
  return offsets;
}

Values Nest::load(Kernel &k, unsigned operand, Int along, Int across,
                  int64_t count) const {
  const Access &access = accesses[operand];
  if (!access.root)
    return Values(
        count, k.clone(*op->getOperand(operand).getDefiningOp())->getResult(0));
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

void Nest::store(Kernel &k, unsigned operand, Int along, Int across,
                 ValueRange values) const {
  const Access &access = accesses[operand];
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
  StaticLayout layout = *getStaticLayout(view);
  auto strided =
      StridedLayoutAttr::get(k.getContext(), layout.offset, layout.strides);
  return memref::ReinterpretCastOp::create(
      k, MemRefType::get(type.getShape(), type.getElementType(), strided),
      k.getInput(view), layout.offset, type.getShape(), layout.strides);
}

Values Nest::evaluate(Kernel &k, ArrayRef<Value> elements, Int along,
                      Int across) const {
  IRMapping mapping;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    mapping.map(op.getMatchingBlockArgument(operand),
                elements[operand->getOperandNumber()]);
  for (Value value : captured) {
    if (isa<MemRefType>(value.getType()))
      mapping.map(value, rebuildView(k, value));
    else
      k.clone(*value.getDefiningOp(), mapping);
  }
  for (Operation &inner : op.getBlock()->without_terminator()) {
    auto index = dyn_cast<linalg::IndexOp>(inner);
    if (!index) {
      k.clone(inner, mapping);
      continue;
    }
    SmallVector<int64_t> unit(extents.size(), 0);
    unit[index.getDim()] = 1;
    Int first = Walk(alongLoops, extents, unit).at(along);
    Int position = first + Walk(acrossLoops, extents, unit).at(across);
    mapping.map(index.getResult(), position.toIndex());
  }
  return llvm::map_to_vector(
      op.getBlock()->getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookup(value); });
}

} // namespace qopt::simt
