#include "dialects/qnn/Scopes.h"

using namespace mlir;

namespace qopt::qnn {

static const Scope *findCommonScope(const Scope *a, const Scope *b) {
  if (!a || !b)
    return a ? a : b;
  while (a != b) {
    if (a->depth < b->depth)
      std::swap(a, b);
    a = a->parent;
  }
  return a;
}

/// An op that comes before a loop begins runs once, even if only the loop needs
/// it.
static const Scope *leaveLaterLoops(Operation *op, const Scope *scope) {
  if (isa<ConstantOp>(op))
    return scope;
  for (const Scope *around = scope; around; around = around->parent)
    if (auto loop = dyn_cast_if_present<LoopEndOp>(around->owner);
        loop && llvm::all_of(loop.getCarried(), [&](Value carried) {
          Operation *begin = carried.getDefiningOp();
          return begin && op->isBeforeInBlock(begin);
        }))
      scope = around->parent;
  return scope;
}

/// Null if it does not count.
const Scope *Scopes::findUse(OpOperand &use, size_t numResults) const {
  Operation *user = use.getOwner();
  unsigned index = use.getOperandNumber();
  if (user->hasTrait<OpTrait::IsTerminator>())
    return index < numResults ? &getRoot() : nullptr;
  const Scope *scope = scopeOf.lookup(user);
  if (scope && isa<LoopBeginOp>(user))
    return scope->parent ? scope->parent : scope;
  if (!scope || !user->hasTrait<ControlsFlow>() || index == 0)
    return scope;
  return inner.at(user)[isa<ChooseOp>(user) && index <= user->getNumResults()];
}

Scopes::Scopes(Block &block, size_t numResults) : all(1) {
  auto place = [&](Operation *op, const Scope *scope) {
    scopeOf[op] = scope;
    if (isa<ChooseOp, LoopEndOp>(op))
      for (bool holds : {false, true})
        inner[op][holds] =
            &all.emplace_back(Scope{op, scope, holds, scope->depth + 1});
  };
  for (Operation &op : llvm::reverse(block.without_terminator())) {
    const Scope *scope = nullptr;
    for (OpOperand &use : op.getUses())
      scope = findCommonScope(scope, findUse(use, numResults));
    if (scope)
      place(&op, leaveLaterLoops(&op, scope));
  }
  for (Operation &op : block.without_terminator()) {
    if (!scopeOf.contains(&op)) {
      const Scope *scope = &getRoot();
      for (Value operand : op.getOperands())
        if (of(operand).depth > scope->depth)
          scope = &of(operand);
      place(&op, scope);
    }
    const_cast<Scope &>(of(&op)).ops.push_back(&op);
  }
}

const Scope &Scopes::of(Value value) const {
  return value.getDefiningOp() ? of(value.getDefiningOp()) : getRoot();
}

LogicalResult Scopes::verify() const {
  for (const Scope &scope : all)
    for (Operation *op : scope.ops)
      if (auto end = dyn_cast_if_present<LoopEndOp>(scope.owner);
          isa<LoopBeginOp>(op) &&
          (!end || !llvm::is_contained(end.getCarried(), op->getResult(0))))
        return emitError(op->getLoc(),
                         "a tensor of a loop's body is read outside it");
  return success();
}

bool hasControlFlow(Block &block) {
  return llvm::any_of(
      block, [](Operation &op) { return op.hasTrait<ControlsFlow>(); });
}

} // namespace qopt::qnn
