#include "dialects/kernel/KernelOps.h"
#include "passes/cpu/Passes.h"
#include "passes/cpu/Unrolling.h"
#include "passes/cpu/Views.h"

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
/// vectorizer long inner loops.
linalg::LinalgOp collapseLoops(RewriterBase &rewriter, linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto isContiguous = [](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return buffer && buffer.getLayout().isIdentity();
  };
  if (!isa<linalg::GenericOp>(op) || op.hasIndexSemantics() ||
      !op.hasOnlyProjectedPermutations() ||
      !llvm::all_of(op->getOperandTypes(), isContiguous))
    return op;
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  SmallVector<ReassociationIndices> groups;
  for (int64_t loop : llvm::seq<int64_t>(op.getNumLoops())) {
    if (loop == 0 || iterators[loop] != iterators[loop - 1] ||
        !linalg::areDimSequencesPreserved(maps,
                                          ReassociationIndices{loop - 1, loop}))
      groups.emplace_back();
    groups.back().push_back(loop);
  }
  FailureOr<linalg::CollapseResult> collapsed =
      linalg::collapseOpIterationDims(op, groups, rewriter);
  if (failed(collapsed))
    return op;
  rewriter.eraseOp(op);
  return collapsed->collapsedOp;
}

/// The outermost parallel loop that splits evenly, or else the longest.
std::optional<unsigned> chooseSharedLoop(linalg::LinalgOp op) {
  SmallVector<unsigned> loops;
  op.getParallelDims(loops);
  if (loops.empty())
    return std::nullopt;
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  return *llvm::max_element(loops, [&](unsigned a, unsigned b) {
    return std::min(extents[a], kEvenSplit) < std::min(extents[b], kEvenSplit);
  });
}

/// One linalg op as a function that is in no module yet.
struct Task {
  OwningOpRef<func::FuncOp> function;
  llvm::SetVector<Value> buffers;
  int64_t extent = 1;
};

/// Repeats the views and constants that lead to `value` inside a task.
void cloneProducers(OpBuilder &builder, Value value, IRMapping &mapping) {
  if (mapping.contains(value))
    return;
  for (Value operand : value.getDefiningOp()->getOperands())
    cloneProducers(builder, operand, mapping);
  builder.clone(*value.getDefiningOp(), mapping);
}

double estimateWork(linalg::LinalgOp op) {
  auto work = static_cast<double>(op.getBlock()->getOperations().size());
  for (int64_t extent : op.getStaticLoopRanges())
    work *= static_cast<double>(extent);
  return work;
}

FailureOr<Task> buildTask(linalg::LinalgOp op) {
  llvm::SetVector<Value> captured(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  Task task;
  for (Value value : captured) {
    if (isa<MemRefType>(value.getType()))
      task.buffers.insert(getRootBuffer(value));
    else if (!matchPattern(value, m_Constant()))
      return op.emitOpError("uses a scalar that is not a constant");
  }

  IRRewriter rewriter(op.getContext());
  SmallVector<Type> types(ValueRange(task.buffers.getArrayRef()).getTypes());
  types.append(2, rewriter.getIndexType());
  task.function = func::FuncOp::create(op.getLoc(), "task",
                                       rewriter.getFunctionType(types, {}));
  task.function->setPrivate();

  Block *body = task.function->addEntryBlock();
  rewriter.setInsertionPointToStart(body);
  IRMapping mapping;
  for (auto [index, buffer] : llvm::enumerate(task.buffers)) {
    mapping.map(buffer, body->getArgument(index));
    task.function->setArgAttr(index, LLVM::LLVMDialect::getNoAliasAttrName(),
                              rewriter.getUnitAttr());
  }
  for (Value value : captured)
    cloneProducers(rewriter, value, mapping);
  auto clone = cast<linalg::LinalgOp>(rewriter.clone(*op, mapping));
  func::ReturnOp::create(rewriter, op.getLoc());

  rewriter.setInsertionPoint(clone);
  clone = collapseLoops(rewriter, clone);
  rewriter.setInsertionPoint(clone);
  FailureOr<linalg::LinalgLoops> loops =
      linalg::linalgOpToLoops(rewriter, clone);
  if (failed(loops))
    return op.emitOpError("cannot be lowered to loops");
  if (std::optional<unsigned> shared = chooseSharedLoop(clone)) {
    task.extent = clone.getStaticLoopRanges()[*shared];
    // The list leaves out loops that the body never reads, so walk the nest.
    auto loop = *body->getOps<scf::ForOp>().begin();
    for (unsigned depth = 0; depth < *shared; ++depth)
      loop = *loop.getBody()->getOps<scf::ForOp>().begin();
    loop.setLowerBound(body->getArgument(types.size() - 2));
    loop.setUpperBound(body->getArgument(types.size() - 1));
  }
  rewriter.eraseOp(clone);
  // LLVM would unroll a short nest completely, which takes far longer to
  // compile than it could ever save.
  if (estimateWork(op) < kMinSharedWork)
    task.function->walk(forbidUnrolling);
  return task;
}

struct OutlineLoopsPass final : impl::OutlineLoopsPassBase<OutlineLoopsPass> {
  using Base::Base;

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](memref::CopyOp copy) {
      rewriter.setInsertionPoint(copy);
      rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                  copy.getTarget());
    });
    SmallVector<linalg::LinalgOp> ops;
    getOperation().walk([&](linalg::LinalgOp op) { ops.push_back(op); });

    SymbolTable symbols(getOperation());
    llvm::StringMap<func::FuncOp> tasksByText;
    for (linalg::LinalgOp op : ops) {
      if (!op.hasPureBufferSemantics() || op.hasDynamicShape()) {
        op.emitOpError("needs buffers of static shape");
        return signalPassFailure();
      }
      if (estimateWork(op) == 0) {
        rewriter.eraseOp(op);
        continue;
      }
      FailureOr<Task> task = buildTask(op);
      if (failed(task))
        return signalPassFailure();
      std::string text;
      llvm::raw_string_ostream stream(text);
      task->function->print(stream, OpPrintingFlags().assumeVerified());
      func::FuncOp &function = tasksByText[text];
      if (!function) {
        function = task->function.release();
        function.setName("task_" + std::to_string(tasksByText.size()));
        symbols.insert(function);
      }
      replaceWithCall(op, function, *task);
    }
  }

  void replaceWithCall(linalg::LinalgOp op, func::FuncOp function,
                       const Task &task) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    SmallVector<Value> operands(task.buffers.getArrayRef());
    if (threads && task.extent > 1 && estimateWork(op) >= kMinSharedWork) {
      kernel::LaunchOp::create(b, function.getName(), operands, task.extent);
    } else {
      operands.push_back(b.create<arith::ConstantIndexOp>(0));
      operands.push_back(b.create<arith::ConstantIndexOp>(task.extent));
      func::CallOp::create(b, function, operands);
    }
    op.erase();
  }
};
} // namespace
} // namespace qopt
