// Raises elementwise ops, broadcasts, transposes and plain reductions.

#include "dialects/qnn/Limits.h"
#include "passes/raise/ScalarBody.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"

using namespace mlir;

namespace qopt::raising {

/// The order of the first operand that has every loop, so that it need not
/// move.
static Loops chooseLoopOrder(linalg::LinalgOp op) {
  OpOperand *leader = op.getNumReductionLoops() > 0 ? &op->getOpOperand(0)
                                                    : op.getDpsInitOperand(0);
  AffineMap map = op.getMatchingIndexingMap(leader);
  if (map.isPermutation())
    return *getAxisLoops(op, *leader);
  return llvm::to_vector<4>(llvm::seq<int64_t>(op.getNumLoops()));
}

static Value buildReduction(Builder &b, Combiner combiner, Value terms,
                            ArrayRef<int64_t> axes) {
  if (combiner == Combiner::Sum)
    return qnn::create<qnn::ReduceSumOp>(b, b.getLoc(), terms, axes);
  if (combiner == Combiner::Max)
    return qnn::create<qnn::ReduceMaxOp>(b, b.getLoc(), terms, axes);
  return qnn::create<qnn::ReduceMinOp>(b, b.getLoc(), terms, axes);
}

/// Whether the result has one element for each iteration of the parallel loops.
static bool coversParallelLoops(linalg::LinalgOp op,
                                ArrayRef<int64_t> resultLoops) {
  return llvm::all_of(llvm::enumerate(op.getIteratorTypesArray()),
                      [&](auto loop) {
                        return linalg::isParallelIterator(loop.value()) ==
                               llvm::is_contained(resultLoops, loop.index());
                      });
}

namespace {
/// How one result that is in use is computed.
struct ResultPlan {
  OpResult result;
  Loops loops;
  Value scalar;
  std::optional<Combiner> combiner;
};
} // namespace

static std::string planResult(linalg::LinalgOp op, ScalarBody &body,
                              ResultPlan &plan) {
  unsigned index = plan.result.getResultNumber();
  std::optional<Loops> loops = getAxisLoops(op, *op.getDpsInitOperand(index));
  if (!loops || !coversParallelLoops(op, *loops))
    return "its result is not indexed by its parallel loops";
  plan.loops = *loops;
  plan.scalar = op.getBlock()->getTerminator()->getOperand(index);
  if (op.getNumReductionLoops() > 0) {
    std::optional<Accumulation> accumulation = matchAccumulation(op, index);
    if (!accumulation)
      return "its reduction is not a sum, maximum or minimum of floats";
    plan.scalar = accumulation->term;
    plan.combiner = accumulation->combiner;
  }
  return body.plan(plan.scalar);
}

LogicalResult raiseElementwise(linalg::LinalgOp op, PatternRewriter &rewriter) {
  Loops order = chooseLoopOrder(op);
  qnn::Shape domain, reducedAxes;
  for (auto [axis, loop] : llvm::enumerate(order)) {
    domain.push_back(op.getStaticLoopRanges()[loop]);
    if (linalg::isReductionIterator(op.getIteratorTypesArray()[loop]))
      reducedAxes.push_back(static_cast<int64_t>(axis));
  }
  if (!qnn::describeExcess(domain).empty())
    return rewriter.notifyMatchFailure(op, "it has too many iterations");

  ScalarBody body(op, order);
  SmallVector<ResultPlan> plans;
  for (OpResult result : op->getResults()) {
    if (result.use_empty())
      continue;
    plans.emplace_back().result = result;
    if (std::string obstacle = planResult(op, body, plans.back());
        !obstacle.empty())
      return rewriter.notifyMatchFailure(op, obstacle);
  }
  for (Operation &inner : *op.getBlock())
    if (!isMemoryEffectFree(&inner) &&
        !(isa<cf::AssertOp>(inner) && body.hasLookup()))
      return rewriter.notifyMatchFailure(op, "its body has side effects");

  Builder b(op.getLoc(), rewriter);
  for (const ResultPlan &plan : plans) {
    Value value = body.build(b, plan.scalar);
    if (plan.combiner)
      value = buildReduction(b, *plan.combiner, broadcastTo(b, value, domain),
                             reducedAxes);
    value = regroup(b, value, order, ungrouped(plan.loops));
    if (plan.combiner)
      value = addInitialValue(b, *plan.combiner, value,
                              op.getDpsInits()[plan.result.getResultNumber()]);
    rewriter.replaceAllUsesWith(
        plan.result,
        broadcastTo(b, value, qnn::getTensorType(plan.result).getShape()));
  }
  rewriter.eraseOp(op);
  return success();
}

} // namespace qopt::raising
