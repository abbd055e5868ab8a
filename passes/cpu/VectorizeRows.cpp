#include "dialects/kernel/KernelOps.h"
#include "passes/cpu/Passes.h"
#include "passes/cpu/kernels/Rows.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_VECTORIZEROWSPASS
#include "passes/cpu/Passes.h.inc"

namespace {
/// LLVM does better with shorter rows, by vectorizing across them.
constexpr int64_t kMinLength = 8;
/// These bound a task's stack and its time to compile.
constexpr int64_t kMaxFusedLength = 1 << 13;
constexpr size_t kMaxFusedOps = 16;

bool worksOnVectors(Operation &op) {
  auto isNumber = std::mem_fn(&Type::isIntOrFloat);
  return (OpTrait::hasElementwiseMappableTraits(&op) ||
          isa<arith::ConstantOp>(op)) &&
         llvm::all_of(op.getResultTypes(), isNumber) &&
         llvm::all_of(op.getOperandTypes(), isNumber);
}

bool loadsAsVectors(const Access &access, Value operand) {
  if (!access.root)
    return true;
  auto root = cast<MemRefType>(access.root.getType());
  // A vector of booleans is packed, unlike a buffer of them.
  return root.getLayout().isIdentity() &&
         root.getElementType() == getElementTypeOrSelf(operand) &&
         root.getElementType().isIntOrFloat() &&
         root.getElementTypeBitWidth() % 8 == 0;
}

/// Fails unless vectors can compute `op`, with each result written by one
/// position.
std::optional<LoopNest> analyzeForVectors(linalg::LinalgOp op) {
  if (!op || !op.hasPureBufferSemantics() || !kernel::hasSizes(op) ||
      op.getNumDpsInits() != 1 ||
      llvm::is_contained(op.getStaticLoopRanges(), 0) ||
      !op.getIndexingMapsArray().back().isProjectedPermutation(
          /*allowZeroInResults=*/true) ||
      !llvm::all_of(op.getBlock()->without_terminator(), worksOnVectors))
    return std::nullopt;
  std::optional<LoopNest> nest = LoopNest::analyze(op);
  if (!nest ||
      !llvm::equal(nest->accesses, op->getOperands(), loadsAsVectors) ||
      llvm::any_of(nest->captured, [](Value value) {
        return value.getDefiningOp<kernel::SizeOp>();
      }))
    return std::nullopt;
  ArrayRef<Size> strides = nest->accesses.back().strides;
  auto isWritten = [&](unsigned loop) { return strides[loop] != 0; };
  if (!llvm::all_of(nest->getParallelLoops(), isWritten) ||
      llvm::any_of(nest->getReductionLoops(), isWritten))
    return std::nullopt;
  return nest;
}

bool hasContiguousRows(const LoopNest &nest) {
  return llvm::all_of(nest.accesses, [](const Access &access) {
    return access.along.isLinear(0) || access.along.isLinear(1);
  });
}

/// Lanes combine their terms in another order, which changes how floats round.
bool mayReorder(Operation *combiner) {
  auto sum = dyn_cast<arith::AddFOp>(combiner);
  return sum ? arith::bitEnumContainsAll(sum.getFastmath(),
                                         arith::FastMathFlags::reassoc)
             : !isa<arith::MulFOp>(combiner);
}

bool fitsVectors(const RowGroup &group, const RowGroup::Member &added) {
  return hasContiguousRows(added.nest) &&
         group.columns.estimate() >= kMinLength &&
         group.members.size() <=
             (group.columns.estimate() > kMaxFusedLength ? 1 : kMaxFusedOps) &&
         (added.kind != RowGroup::Kind::Reduction ||
          mayReorder(added.nest.findCombiner()));
}

/// The linalg op that runs just before or after `op`, if it is one.
linalg::LinalgOp findNeighbour(Operation *op, bool before) {
  do
    op = before ? op->getPrevNode() : op->getNextNode();
  while (op && (isa<memref::AllocOp>(op) || isMemoryEffectFree(op)));
  return dyn_cast_if_present<linalg::LinalgOp>(op);
}

std::optional<RowGroup> fuseAroundReduction(const LoopNest &nest) {
  std::optional<RowGroup> group = RowGroup::start(nest, fitsVectors);
  if (!group)
    return std::nullopt;
  auto grow = [&](bool atFront) {
    const RowGroup::Member &end =
        atFront ? group->members.front() : group->members.back();
    std::optional<LoopNest> next =
        analyzeForVectors(findNeighbour(end.nest.op, atFront));
    return next && (atFront ? group->prepend(*next) : group->append(*next));
  };
  while (grow(/*atFront=*/true))
    ;
  while (grow(/*atFront=*/false))
    ;
  return group;
}

/// Its rows are as long as the operands allow.
std::optional<RowGroup> takeAlone(const LoopNest &whole) {
  LoopNest nest = whole;
  if (!nest.getReductionLoops().empty())
    return std::nullopt;
  Loops loops = nest.getParallelLoops();
  for (auto *first = loops.begin(); first != loops.end(); ++first) {
    Loops along(first, loops.end());
    nest.split(along, Loops(loops.begin(), first));
    if (nest.count(along).estimate() >= kMinLength && hasContiguousRows(nest))
      return RowGroup::wrap(nest, nest.count(along));
  }
  return std::nullopt;
}

struct VectorizeRowsPass final
    : impl::VectorizeRowsPassBase<VectorizeRowsPass> {
  using Base::Base;

  void runOnOperation() override {
    const cpu::Isa *target = cpu::findIsa(isa);
    if (!target) {
      emitError(getOperation().getLoc()) << "unknown isa '" << isa << "'";
      return signalPassFailure();
    }
    turnCopiesIntoLinalg(getOperation());
    SmallVector<Operation *> ops;
    getOperation().walk([&](linalg::LinalgOp op) { ops.push_back(op); });

    TaskSet tasks(getOperation(), "rows");
    DenseSet<Operation *> erased;
    for (auto findGroup : {fuseAroundReduction, takeAlone})
      for (Operation *op : ops) {
        std::optional<LoopNest> nest =
            erased.contains(op) ? std::nullopt
                                : analyzeForVectors(cast<linalg::LinalgOp>(op));
        std::optional<RowGroup> group = nest ? findGroup(*nest) : std::nullopt;
        if (!group)
          continue;
        cpu::generateRows(tasks, *target, *group);
        for (const RowGroup::Member &member : group->members) {
          erased.insert(member.nest.op);
          member.nest.op->erase();
        }
      }
  }
};
} // namespace
} // namespace qopt
