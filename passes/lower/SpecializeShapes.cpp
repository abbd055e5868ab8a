#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Scopes.h"
#include "passes/lower/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_SPECIALIZESHAPESPASS
#include "passes/lower/Passes.h.inc"

std::optional<SmallVector<int64_t>> parseShape(StringRef text) {
  SmallVector<int64_t> shape;
  if (text == "scalar")
    return shape;
  for (StringRef part : llvm::split(text, 'x')) {
    int64_t size = ShapedType::kDynamic;
    if (part != "?" && (part.getAsInteger(10, size) || size < 0))
      return std::nullopt;
    shape.push_back(size);
  }
  return shape;
}

static LogicalResult refineArgument(BlockArgument argument,
                                    ArrayRef<int64_t> shape) {
  auto type = dyn_cast<RankedTensorType>(argument.getType());
  if (!type)
    return emitError(argument.getLoc(), "an input is not a ranked tensor");
  qnn::Shape merged;
  for (auto [declared, given] : llvm::zip(type.getShape(), shape))
    if (std::optional<int64_t> size = qnn::mergeDims(declared, given))
      merged.push_back(*size);
  if (!llvm::all_equal({merged.size(), shape.size(), type.getShape().size()})) {
    StringAttr name = qnn::getTensorName(argument);
    return emitError(argument.getLoc())
           << "input '"
           << (name ? name.str() : std::to_string(argument.getArgNumber()))
           << "' has shape " << qnn::formatShape(type.getShape())
           << " and cannot take " << qnn::formatShape(shape);
  }
  argument.setType(type.clone(merged));
  return success();
}

static LogicalResult specialize(Operation *op, PatternRewriter &rewriter) {
  if (!isa<qnn::ShapeInferenceOpInterface>(op) || isa<qnn::ConstantOp>(op))
    return success();
  if (failed(qnn::updateShape(op)))
    return failure();
  rewriter.setInsertionPoint(op);
  SmallVector<Value> folded;
  if (succeeded(rewriter.tryFold(op, folded)) && !folded.empty())
    rewriter.replaceOp(op, folded);
  else if (auto reshape = dyn_cast<qnn::DynamicReshapeOp>(op))
    (void)qnn::DynamicReshapeOp::canonicalize(reshape, rewriter);
  return success();
}

static bool takeBranchIfKnown(qnn::ChooseOp op) {
  double condition = qnn::getKnownNumbers(op.getCondition()).front();
  if (std::isnan(condition))
    return false;
  op->replaceAllUsesWith(op.getBranch(condition != 0));
  op.erase();
  return true;
}

/// Leaves the other branch, and an error for the runs that would take this.
static void refuseBranch(const qnn::Scope &branch, StringRef cause) {
  auto op = cast<qnn::ChooseOp>(branch.owner);
  OpBuilder b(op);
  Value isOther = op.getCondition();
  if (branch.holds)
    isOther = qnn::create<qnn::NotOp>(b, op.getLoc(), isOther);
  for (auto [result, other] :
       llvm::zip(op.getResults(), op.getBranch(!branch.holds)))
    result.replaceAllUsesWith(qnn::RequireOp::create(
        b, op.getLoc(), other.getType(), other, isOther,
        ("a branch was taken that these shapes rule out: " + cause).str()));
  op.erase();
}

/// Updates shapes up to the first branch whose condition is known, or that
/// cannot take them, and removes that branch.
static bool takeDecidedBranch(Block &body) {
  auto choices = llvm::to_vector(body.getOps<qnn::ChooseOp>());
  if (choices.empty())
    return false;
  std::string cause;
  ScopedDiagnosticHandler hold(choices[0].getContext(), [&](Diagnostic &found) {
    cause = found.str();
    return success();
  });
  for (Operation &op : body) {
    if (!isa<qnn::ShapeInferenceOpInterface>(op) ||
        succeeded(qnn::updateShape(&op)))
      continue;
    // Conditions come before their branches, so those that matter are updated.
    if (llvm::any_of(choices, takeBranchIfKnown))
      return true;
    qnn::Scopes scopes(body);
    const qnn::Scope *scope = &scopes.of(&op);
    while (isa_and_present<qnn::LoopEndOp>(scope->owner))
      scope = scope->parent;
    if (scope->owner)
      refuseBranch(*scope, cause);
    return scope->owner != nullptr;
  }
  return llvm::any_of(choices, takeBranchIfKnown);
}

LogicalResult specializeShapes(func::FuncOp function,
                               ArrayRef<SmallVector<int64_t>> shapes) {
  if (shapes.size() != function.getNumArguments())
    return emitError(function.getLoc())
           << "got " << shapes.size() << " shapes for "
           << function.getNumArguments() << " inputs";
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc(), "expected a function of one block");
  for (auto [argument, shape] : llvm::zip(function.getArguments(), shapes))
    if (failed(refineArgument(argument, shape)))
      return failure();

  Block &body = function.front();
  PatternRewriter rewriter(function.getContext());
  while (takeDecidedBranch(body))
    qnn::eraseDeadOps(body);
  for (Operation &op : llvm::make_early_inc_range(body))
    if (failed(specialize(&op, rewriter)))
      return failure();
  qnn::eraseDeadOps(body);
  function.setType(rewriter.getFunctionType(
      body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
  return success();
}

namespace {
struct SpecializeShapesPass final
    : impl::SpecializeShapesPassBase<SpecializeShapesPass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<SmallVector<int64_t>> parsed;
    for (const std::string &text : shapes) {
      std::optional<SmallVector<int64_t>> shape = parseShape(text);
      if (!shape) {
        emitError(getOperation().getLoc())
            << "'" << text << "' is not a shape such as 1x3x224x224";
        return signalPassFailure();
      }
      parsed.push_back(*shape);
    }
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic() && failed(specializeShapes(function, parsed)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
