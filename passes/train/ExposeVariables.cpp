#include "dialects/qnn/Graph.h"
#include "passes/train/Expr.h"
#include "passes/train/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EXPOSEVARIABLESPASS
#include "passes/train/Passes.h.inc"

static train::Expr updateObserver(qnn::VariableOp op, train::Expr old) {
  constexpr double kUnset = 1e-6;
  train::Expr seen = old.lift(op.getSeen());
  std::optional<APFloat> decay = op.getDecay();
  if (!decay)
    return old.combine<qnn::MaxOp>(seen);
  train::Expr kept = old * decay->convertToDouble();
  train::Expr average = kept + seen * (1 - decay->convertToDouble());
  return (old < kUnset).select(seen, average);
}

void exposeVariables(func::FuncOp function, unsigned delay) {
  Block &body = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body);
  std::optional<train::Expr> waits;
  if (delay > 0) {
    constexpr StringLiteral kSteps = "steps";
    train::Expr steps(
        b, train::appendArgument(
               function, RankedTensorType::get({}, b.getF32Type()), kSteps));
    train::appendResult(function, (steps + 1).value, kNextPrefix + kSteps);
    waits = steps < delay;
    for (auto op : body.getOps<qnn::FakeQuantOp>()) {
      b.setInsertionPointAfter(op);
      Value chosen = waits->select(op.getInput(), op.getResult()).value;
      op.getResult().replaceAllUsesExcept(chosen, chosen.getDefiningOp());
    }
  }
  for (auto op : llvm::make_early_inc_range(body.getOps<qnn::VariableOp>())) {
    b.setInsertionPoint(op);
    train::Expr value(
        b, train::appendArgument(function, op.getType(), op.getKey()));
    if (op.getSeen()) {
      train::Expr next = updateObserver(op, value);
      value = waits ? waits->select(value, next) : next;
      train::appendResult(function, value.value, kNextPrefix + op.getKey());
    }
    op.replaceAllUsesWith(value.value);
    op.erase();
  }
}

namespace {
struct ExposeVariablesPass final
    : impl::ExposeVariablesPassBase<ExposeVariablesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(qnn::forEachGraph(getOperation(), [&](func::FuncOp function) {
          if (!function.isPublic())
            return LogicalResult(emitError(
                function.getLoc(), "a private function must be inlined first"));
          exposeVariables(function, delay);
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
