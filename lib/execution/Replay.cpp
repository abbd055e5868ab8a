#include "lib/execution/Replay.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/FoundSizes.h"
#include "dialects/qnn/Scopes.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "passes/prepare/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace qopt {

static constexpr Machine kTrialMachine = {Target::OneDnn, "", Purpose::Trial};

/// An observer takes floats, which hold any likely size exactly.
static void watchNumber(OpBuilder &b, Value number, uint64_t index) {
  qnn::ObserveOp::create(b, number.getLoc(),
                         qnn::createWithElementType<qnn::CastOp>(
                             b, number.getLoc(), b.getF32Type(), number),
                         index);
}

static runtime::Observer recordInto(Path &numbers) {
  return [&numbers](int64_t index, const float *data, int64_t) {
    numbers.try_emplace(index, static_cast<int64_t>(data[0]));
  };
}

static Value createShapeOf(OpBuilder &b, Value tensor) {
  return qnn::createWithElementType<qnn::ShapeOfOp>(b, tensor.getLoc(),
                                                    b.getI64Type(), tensor);
}

static OwningOpRef<ModuleOp> watchControlOps(ModuleOp model) {
  OwningOpRef<ModuleOp> copy = model.clone();
  OpBuilder b(model.getContext());
  copy->walk([&](Operation *op) {
    b.setInsertionPointAfter(op);
    if (auto choose = dyn_cast<qnn::ChooseOp>(op))
      watchNumber(b, choose.getCondition(), choose.getId());
    else if (auto end = dyn_cast<qnn::LoopEndOp>(op);
             end && !end.getStacked().empty())
      watchNumber(b, createShapeOf(b, end.getResults().back()), end.getId());
  });
  return copy;
}

PathFinder::PathFinder(ModuleOp model)
    : watched(watchControlOps(model)),
      runner(*watched, kTrialMachine, recordInto(path)) {}

FailureOr<Path> PathFinder::find(ArrayRef<Tensor> inputs) {
  path.clear();
  if (failed(runner.run(inputs)))
    return failure();
  return path;
}

static int64_t findDecision(const Path &path, Operation *op) {
  auto found = path.find(op->getAttrOfType<IntegerAttr>("id").getInt());
  return found == path.end() ? 0 : found->second;
}

static void dropResultsOffPath(Block &body, const Path &path,
                               size_t numResults) {
  qnn::Scopes scopes(body, numResults);
  OpBuilder b(body.getTerminator());
  for (OpOperand &result : body.getTerminator()->getOpOperands()) {
    const qnn::Scope *scope = &scopes.of(result.get());
    while (scope->owner &&
           (!isa<qnn::ChooseOp>(scope->owner) ||
            scope->holds == (findDecision(path, scope->owner) != 0)))
      scope = scope->parent;
    if (scope->owner)
      result.set(qnn::createConstant(
          b, result.get().getLoc(),
          DenseElementsAttr::get(
              RankedTensorType::get(0, getElementTypeOrSelf(result.get())),
              ArrayRef<Attribute>())));
  }
}

static Value stackCopies(OpBuilder &b, Value part, int64_t count) {
  Location loc = part.getLoc();
  Value first = qnn::createConstant(b, loc, b.getI64TensorAttr(count));
  return qnn::create<qnn::BroadcastOp>(
      b, loc, part,
      qnn::createConcat(b, loc, {first, createShapeOf(b, part)}, 0));
}

void followPath(ModuleOp model, const Path &path, size_t numResults) {
  func::FuncOp entry = getEntry(model);
  dropResultsOffPath(entry.front(), path, numResults);
  for (Operation &op : llvm::make_early_inc_range(entry.front())) {
    if (!op.hasTrait<qnn::ControlsFlow>())
      continue;
    SmallVector<Value> results = {op.getOperand(0)};
    OpBuilder b(&op);
    if (auto choose = dyn_cast<qnn::ChooseOp>(op)) {
      results = choose.getBranch(findDecision(path, choose) != 0);
    } else if (auto end = dyn_cast<qnn::LoopEndOp>(op)) {
      results = end.getNext();
      for (Value part : end.getStacked())
        results.push_back(stackCopies(b, part, findDecision(path, end)));
    }
    op.replaceAllUsesWith(results);
    op.erase();
  }
  qnn::eraseDeadOps(entry.front());
  entry.setType(
      FunctionType::get(model.getContext(), entry.getArgumentTypes(),
                        entry.front().getTerminator()->getOperandTypes()));
}

/// Makes constants of the sizes that `inputs` lead to.
static LogicalResult fixFoundSizes(ModuleOp model, ArrayRef<Tensor> inputs) {
  Block &body = getEntry(model).front();
  if (failed(qnn::countSearchResults(body)))
    return failure();
  OwningOpRef<ModuleOp> watched = model.clone();
  Path sizes;
  int64_t count = 0;
  auto watch = [&](OpBuilder &b, Value size) {
    watchNumber(b, size, count++);
    return qnn::createReshape(b, size.getLoc(), size, {1});
  };
  if (failed(qnn::replaceFoundSizes(getEntry(*watched).front(), watch)) ||
      failed(Runner(*watched, kTrialMachine, recordInto(sizes)).run(inputs)))
    return failure();
  count = 0;
  return qnn::replaceFoundSizes(body, [&](OpBuilder &b, Value size) {
    return qnn::createConstant(b, size.getLoc(),
                               b.getI64TensorAttr(sizes[count++]));
  });
}

static int64_t countOpenTensors(ModuleOp model) {
  return llvm::count_if(getEntry(model).front(), [](Operation &op) {
    return llvm::any_of(op.getResults(), [](Value result) {
      return !qnn::getTensorType(result).hasStaticShape();
    });
  });
}

/// Sizes from more than simple arithmetic are known only once they have been
/// computed as constants.
static OwningOpRef<ModuleOp> settleSizes(OwningOpRef<ModuleOp> model,
                                         ArrayRef<TensorSpec> inputs) {
  PassManager pm(model->getContext());
  pm.addPass(createFuseConstantPass({QuantizedConstants::Keep}));
  for (int64_t before = INT64_MAX; model;) {
    int64_t open = countOpenTensors(*model);
    if (open == 0 || open >= std::exchange(before, open))
      break;
    model =
        succeeded(pm.run(*model)) ? cloneWithShapes(*model, inputs) : nullptr;
  }
  return model;
}

OwningOpRef<ModuleOp> specializeFor(ModuleOp model, ArrayRef<Tensor> inputs) {
  std::vector<TensorSpec> specs = getInputSpecs(getEntry(model));
  for (auto [spec, input] : llvm::zip(specs, inputs))
    spec.shape = input.shape;
  OwningOpRef<ModuleOp> copy = cloneWithShapes(model, specs);
  if (copy)
    copy = settleSizes(std::move(copy), specs);
  if (!copy || !needsStages(*copy))
    return copy;
  if (qnn::hasControlFlow(getEntry(*copy).front())) {
    FailureOr<Path> path = PathFinder(*copy).find(inputs);
    if (failed(path))
      return nullptr;
    followPath(*copy, *path);
  }
  if (needsStages(*copy) && failed(fixFoundSizes(*copy, inputs)))
    return nullptr;
  copy = cloneWithShapes(*copy, specs);
  return copy ? settleSizes(std::move(copy), specs) : nullptr;
}

} // namespace qopt
