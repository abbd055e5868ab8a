#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/OpenSizes.h"
#include "passes/codegen/Unrolling.h"
#include "passes/codegen/Views.h"
#include "passes/cpu/Passes.h"
#include "passes/cpu/Tasks.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_OUTLINELOOPSPASS
#include "passes/cpu/Passes.h.inc"

namespace {
/// Scalar operations below which waking the other threads costs more than it
/// saves.
constexpr double kMinSharedWork = 1 << 16;
/// Iterations from which a loop splits evenly enough among threads.
constexpr int64_t kEvenSplit = 16;

/// Merges neighbouring loops that every operand walks in order, which gives the
/// vectorizer long inner loops. It updates their `extents`.
linalg::LinalgOp collapseLoops(RewriterBase &rewriter, linalg::LinalgOp op,
                               Sizes &extents) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!isa<linalg::GenericOp, linalg::CopyOp>(op) || op.hasIndexSemantics() ||
      !op.hasOnlyProjectedPermutations() ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>))
    return op;
  auto continuesInMemory = [&](int64_t loop) {
    for (auto [operand, map] : llvm::zip(op->getOperands(), maps)) {
      std::optional<unsigned> axis =
          map.getResultPosition(rewriter.getAffineDimExpr(loop));
      auto type = cast<MemRefType>(operand.getType());
      SmallVector<int64_t> strides = type.getStridesAndOffset().first;
      if (axis &&
          (ShapedType::isDynamic(strides[*axis]) || type.isDynamicDim(*axis) ||
           type.isDynamicDim(*axis - 1) ||
           strides[*axis - 1] != strides[*axis] * type.getDimSize(*axis)))
        return false;
    }
    return true;
  };
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  SmallVector<ReassociationIndices> groups;
  for (int64_t loop : llvm::seq<int64_t>(op.getNumLoops())) {
    if (loop == 0 || iterators[loop] != iterators[loop - 1] ||
        !linalg::areDimSequencesPreserved(
            maps, ReassociationIndices{loop - 1, loop}) ||
        !continuesInMemory(loop))
      groups.emplace_back();
    groups.back().push_back(loop);
  }
  FailureOr<linalg::CollapseResult> collapsed =
      linalg::collapseOpIterationDims(op, groups, rewriter);
  if (failed(collapsed))
    return op;
  rewriter.eraseOp(op);
  Sizes merged;
  for (const ReassociationIndices &group : groups)
    merged.push_back(multiplyAll(extents.permute(group)));
  extents = merged;
  return collapsed->collapsedOp;
}

/// The outermost parallel loop that splits evenly, or else the longest.
std::optional<unsigned> chooseSharedLoop(linalg::LinalgOp op,
                                         const Sizes &extents) {
  SmallVector<unsigned> loops;
  op.getParallelDims(loops);
  if (loops.empty())
    return std::nullopt;
  return *llvm::max_element(loops, [&](unsigned a, unsigned b) {
    return std::min(extents[a].estimate(), kEvenSplit) <
           std::min(extents[b].estimate(), kEvenSplit);
  });
}

/// Repeats the views and constants that lead to `value` inside a task.
void cloneProducers(OpBuilder &builder, Value value, IRMapping &mapping) {
  if (mapping.contains(value))
    return;
  for (Value operand : value.getDefiningOp()->getOperands())
    cloneProducers(builder, operand, mapping);
  builder.clone(*value.getDefiningOp(), mapping);
}

bool followsFromSizes(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  return op && isPure(op) && op->getNumRegions() == 0 &&
         llvm::all_of(op->getOperands(), followsFromSizes);
}

double estimateWork(linalg::LinalgOp op) {
  auto work = static_cast<double>(op.getBlock()->getOperations().size());
  for (const Size &extent : kernel::getLoopSizes(op))
    work *= static_cast<double>(extent.estimate());
  return work;
}

LogicalResult buildTask(TaskBuilder &task, linalg::LinalgOp op) {
  llvm::SetVector<Value> captured(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  IRMapping mapping;
  for (Value value : captured) {
    if (!isa<MemRefType>(value.getType())) {
      if (!followsFromSizes(value))
        return op.emitOpError("uses a scalar that is not a constant");
    } else if (Value root = getRootBuffer(value); !mapping.contains(root)) {
      Value own = task.capture(root);
      mapping.map(root,
                  own.getType() == root.getType()
                      ? own
                      : kernel::viewAs(task, own, kernel::getSizes(root)));
    }
    cloneProducers(task, value, mapping);
  }
  auto clone = cast<linalg::LinalgOp>(task.clone(*op, mapping));

  IRRewriter rewriter(op.getContext());
  rewriter.setInsertionPoint(clone);
  Sizes extents = kernel::getLoopSizes(op);
  clone = collapseLoops(rewriter, clone, extents);
  rewriter.setInsertionPoint(clone);
  FailureOr<linalg::LinalgLoops> loops =
      linalg::linalgOpToLoops(rewriter, clone);
  if (failed(loops))
    return op.emitOpError("cannot be lowered to loops");
  if (std::optional<unsigned> shared = chooseSharedLoop(clone, extents)) {
    task.extent = extents[*shared];
    // The list leaves out loops that the body never reads, so walk the nest.
    auto loop = *task.getInsertionBlock()->getOps<scf::ForOp>().begin();
    for (unsigned depth = 0; depth < *shared; ++depth)
      loop = *loop.getBody()->getOps<scf::ForOp>().begin();
    loop.setLowerBound(task.getBegin());
    loop.setUpperBound(task.getEnd());
  }
  rewriter.eraseOp(clone);
  // LLVM would unroll a short nest completely, which takes far longer to
  // compile than it could ever save.
  if (estimateWork(op) < kMinSharedWork)
    task.getFunction().walk(forbidUnrolling);
  task.implementation = isa<linalg::FillOp>(op)                       ? "fill"
                        : op.getBlock()->without_terminator().empty() ? "copy"
                        : op.getNumReductionLoops() > 0 ? "reduction loops"
                                                        : "loops";
  task.work = Work::of(op);
  return success();
}

void buildTask(TaskBuilder &task, kernel::LoopsOp op) {
  Block &body = op.getBody().front();
  ImplicitLocOpBuilder host(op.getLoc(), op);
  SmallVector<Value> buffers = op.getOperands();
  for (const Size &count : qnn::readSizes(op.getScratch()).value_or(Sizes()))
    buffers.push_back(kernel::buildBuffer(
        host, {count}, getElementTypeOrSelf(body.getArgument(buffers.size()))));
  IRMapping mapping;
  for (auto [argument, buffer] : llvm::zip(body.getArguments(), buffers))
    mapping.map(
        argument,
        kernel::viewAs(task, task.capture(getRootBuffer(buffer)), {Size(0)}));
  auto jobs = scf::ForOp::create(task, task.getBegin(), task.getEnd(),
                                 kernel::buildSize(task, 1));
  mapping.map(body.getArguments().back(), jobs.getInductionVar());
  task.setInsertionPointToStart(jobs.getBody());
  for (Operation &step : body)
    task.clone(step, mapping);
  task.extent = Size::parse(op.getJobs()).value_or(1);
  task.implementation = op.getTitle();
  task.work = Work::of(op);
}

struct OutlineLoopsPass final : impl::OutlineLoopsPassBase<OutlineLoopsPass> {
  using Base::Base;

  void runOnOperation() override {
    turnCopiesIntoLinalg(getOperation());
    SmallVector<linalg::LinalgOp> ops;
    getOperation().walk([&](linalg::LinalgOp op) { ops.push_back(op); });
    SmallVector<kernel::LoopsOp> ownLoops;
    getOperation().walk([&](kernel::LoopsOp op) { ownLoops.push_back(op); });

    TaskSet tasks(getOperation(), "task");
    for (linalg::LinalgOp op : ops) {
      if (!op.hasPureBufferSemantics() || !kernel::hasSizes(op)) {
        op.emitOpError("needs buffers of static shape");
        return signalPassFailure();
      }
      if (estimateWork(op) == 0) {
        op.erase();
        continue;
      }
      TaskBuilder task(op.getLoc());
      if (failed(buildTask(task, op)))
        return signalPassFailure();
      task.isShared = threads && estimateWork(op) >= kMinSharedWork;
      tasks.run(task, op);
      op.erase();
    }
    for (kernel::LoopsOp op : ownLoops) {
      TaskBuilder task(op.getLoc());
      buildTask(task, op);
      task.isShared = threads;
      tasks.run(task, op);
      op.erase();
    }
  }
};
} // namespace
} // namespace qopt
