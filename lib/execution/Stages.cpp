#include "lib/execution/Stages.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/FoundSizes.h"
#include "dialects/qnn/OpenSizes.h"
#include "dialects/qnn/Scopes.h"
#include "lib/execution/Signature.h"
#include "lib/runtime/Abi.h"
#include "passes/Pipelines.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace qopt {
namespace {
using runtime::Command;

/// Stands for `Command::Measure` until the graph is cut.
using MeasureOp = UnrealizedConversionCastOp;

Value measureEntry(OpBuilder &b, Value scalar) {
  auto vector = RankedTensorType::get(ShapedType::kDynamic, b.getI8Type());
  return qnn::createWithElementType<qnn::ShapeOfOp>(
      b, scalar.getLoc(), b.getI64Type(),
      MeasureOp::create(b, scalar.getLoc(), vector, scalar).getResult(0));
}

class StageCutter {
public:
  explicit StageCutter(func::FuncOp entry)
      : entry(entry), scopes(entry.front()) {
    for (Operation &op : entry.front().without_terminator())
      classify(&op);
  }

  FailureOr<Stages> cut() {
    if (failed(scopes.verify()))
      return failure();
    for (Value input : entry.getArguments())
      getSlot(input);
    OperandRange results = entry.front().getTerminator()->getOperands();
    int64_t firstOutput = addSlots(results.size());
    addScope(scopes.getRoot(), results);
    for (auto [index, result] : llvm::enumerate(results))
      addCopy(getSlot(result), firstOutput + static_cast<int64_t>(index));
    for (Stage &stage : stages)
      needed.insert_range(stage.inputs);
    return finish();
  }

private:
  struct Stage {
    /// In order, with the repeated ops that they need.
    llvm::SetVector<Operation *> ops;
    llvm::SetVector<Value> inputs;
    /// The repeated values that the script reads.
    llvm::SetVector<Value> shown;
  };
  /// A stage's outputs are known only at the end, so jumps name steps.
  struct Step {
    Command command;
    SmallVector<int64_t> arguments;
  };

  static bool endsStage(Operation *op) {
    return isa<MeasureOp>(op) || op->hasTrait<qnn::ControlsFlow>();
  }

  /// Each stage repeats the constants and the shape arithmetic that it needs,
  /// so that it knows its sizes.
  void classify(Operation *op) {
    auto isRepeated = [&](Value value) {
      return repeated.contains(value.getDefiningOp());
    };
    if (isa<qnn::ShapeOfOp>(op) ||
        (!endsStage(op) &&
         !isa<qnn::ObserveOp, qnn::ContractionOpInterface>(op) &&
         llvm::all_of(op->getOperands(), isRepeated)))
      repeated.insert(op);
    if (endsStage(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
          return found.contains(operand);
        }))
      found.insert_range(op->getResults());
  }

  int64_t addSlots(size_t count) {
    return static_cast<int64_t>(std::exchange(numSlots, numSlots + count));
  }

  int64_t getSlot(Value value) {
    auto [entry, isNew] = slots.try_emplace(value);
    if (isNew)
      entry->second = addSlots(1);
    return entry->second;
  }

  void addToStage(Operation *op) {
    for (Value operand : op->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (open.ops.contains(producer))
        continue;
      if (repeated.contains(producer))
        addToStage(producer);
      else
        open.inputs.insert(operand);
    }
    open.ops.insert(op);
  }

  /// After it, the slots of `values` are filled.
  void endStage(ValueRange values) {
    for (Value value : values) {
      if (!repeated.contains(value.getDefiningOp())) {
        needed.insert(value);
        continue;
      }
      addToStage(value.getDefiningOp());
      open.shown.insert(value);
    }
    if (open.ops.empty())
      return;
    steps.push_back({Command::Run, {static_cast<int64_t>(stages.size())}});
    stages.push_back(std::exchange(open, {}));
  }

  void addCopy(int64_t from, int64_t to) {
    steps.push_back({Command::Copy, {from, to}});
  }
  void addCopies(ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip(from, to))
      addCopy(getSlot(source), getSlot(target));
  }
  /// Without a condition, it always jumps. Gives the step, for `landHere`.
  size_t addJump(std::optional<int64_t> unless = std::nullopt, size_t to = 0) {
    steps.push_back({unless ? Command::JumpUnless : Command::Jump, {}});
    if (unless)
      steps.back().arguments.push_back(*unless);
    steps.back().arguments.push_back(static_cast<int64_t>(to));
    return steps.size() - 1;
  }
  void landHere(size_t jump) {
    steps[jump].arguments.back() = static_cast<int64_t>(steps.size());
  }

  void addScope(const qnn::Scope &scope, ValueRange results) {
    for (Operation *op : scope.ops) {
      if (auto choose = dyn_cast<qnn::ChooseOp>(op))
        addChoice(choose);
      else if (auto end = dyn_cast<qnn::LoopEndOp>(op))
        addLoop(end);
      else if (isa<MeasureOp>(op))
        addMeasure(op);
      else if (!endsStage(op) && !repeated.contains(op))
        addToStage(op);
    }
    endStage(results);
  }

  void addMeasure(Operation *op) {
    endStage(op->getOperands());
    steps.push_back({Command::Measure,
                     {getSlot(op->getOperand(0)), getSlot(op->getResult(0))}});
  }

  void addChoice(qnn::ChooseOp op) {
    endStage(op.getCondition());
    size_t jump = addJump(getSlot(op.getCondition()));
    for (bool holds : {true, false}) {
      addScope(scopes.getBranch(op, holds), op.getBranch(holds));
      addCopies(op.getBranch(holds), op.getResults());
      size_t skipped = holds ? std::exchange(jump, addJump()) : jump;
      landHere(skipped);
    }
  }

  void addLoop(qnn::LoopEndOp op) {
    auto firsts = llvm::map_to_vector(op.getCarried(), [](Value carried) {
      return carried.getDefiningOp()->getOperand(0);
    });
    firsts.push_back(op.getEnters());
    endStage(firsts);
    addCopies(firsts, op.getCarried());
    int64_t goesOn = addSlots(1);
    addCopy(getSlot(op.getEnters()), goesOn);
    ValueRange stacks = op.getResults().take_back(op.getStacked().size());
    for (Value stack : stacks) {
      RankedTensorType type = qnn::getTensorType(stack);
      steps.push_back({Command::Clear, {getSlot(stack), type.getRank()}});
      for (int64_t size : type.getShape())
        steps.back().arguments.push_back(std::max<int64_t>(size, 0));
    }
    size_t test = addJump(goesOn);
    addScope(scopes.getBody(op), op.getOperands().drop_front());
    for (auto [part, stack] : llvm::zip(op.getStacked(), stacks))
      steps.push_back({Command::Append, {getSlot(part), getSlot(stack)}});
    addCopy(getSlot(op.getRepeats()), goesOn);
    // By way of the results, as one's next value may be another's present one.
    addCopies(op.getNext(), op.getResults());
    addCopies(op.getResults(), op.getCarried());
    addJump(std::nullopt, test);
    landHere(test);
    addCopies(op.getCarried(), op.getResults());
  }

  OwningOpRef<ModuleOp> outline(const Stage &stage, ValueRange outputs) {
    ValueRange inputs = stage.inputs.getArrayRef();
    ImplicitLocOpBuilder b(entry.getLoc(), entry.getContext());
    OwningOpRef<ModuleOp> model = ModuleOp::create(entry.getLoc());
    b.setInsertionPointToEnd(model->getBody());
    auto function = func::FuncOp::create(
        b, "stage", b.getFunctionType(inputs.getTypes(), outputs.getTypes()));
    if (Attribute recipe = entry->getAttr(qnn::kRecipeAttr))
      function->setAttr(qnn::kRecipeAttr, recipe);
    b.setInsertionPointToStart(function.addEntryBlock());
    IRMapping mapping;
    for (auto [input, argument] : llvm::zip(inputs, function.getArguments())) {
      mapping.map(input, argument);
      if (StringAttr name = qnn::getTensorName(input))
        qnn::setTensorName(argument, name.getValue());
      if (found.contains(input))
        function.setArgAttr(argument.getArgNumber(), qnn::kFoundAttr,
                            b.getUnitAttr());
    }
    for (Operation *op : stage.ops)
      b.clone(*op, mapping);
    func::ReturnOp::create(b, llvm::map_to_vector(outputs, [&](Value output) {
                             return mapping.lookup(output);
                           }));
    return model;
  }

  Stages finish() {
    Stages result;
    std::vector<int64_t> starts = {0};
    for (Step &step : steps) {
      if (step.command == Command::Run) {
        Stage &stage = stages[step.arguments[0]];
        SmallVector<Value> outputs = stage.shown.takeVector();
        for (Operation *op : stage.ops)
          llvm::append_range(outputs, llvm::make_filter_range(
                                          op->getResults(), [&](Value value) {
                                            return needed.contains(value);
                                          }));
        step.arguments.append({static_cast<int64_t>(stage.inputs.size()),
                               static_cast<int64_t>(outputs.size())});
        for (Value port : llvm::concat<const Value>(stage.inputs, outputs))
          step.arguments.push_back(getSlot(port));
        result.models.push_back(outline(stage, outputs));
      }
      starts.push_back(starts.back() + 1 +
                       static_cast<int64_t>(step.arguments.size()));
    }
    for (Step &step : steps) {
      if (step.command == Command::Jump || step.command == Command::JumpUnless)
        step.arguments.back() = starts[step.arguments.back()];
      result.words.push_back(llvm::to_underlying(step.command));
      llvm::append_range(result.words, step.arguments);
    }
    result.numSlots = numSlots;
    return result;
  }

  func::FuncOp entry;
  qnn::Scopes scopes;
  DenseSet<Operation *> repeated;
  /// The values that come after a found size or path, and those that a slot
  /// must hold.
  DenseSet<Value> found, needed;
  DenseMap<Value, int64_t> slots;
  size_t numSlots = 0;
  Stage open;
  std::vector<Stage> stages;
  std::vector<Step> steps;
};
} // namespace

bool needsStages(ModuleOp model) {
  Block &body = getEntry(model).front();
  return qnn::hasControlFlow(body) || qnn::hasFoundSizes(body);
}

FailureOr<Stages> cutIntoStages(ModuleOp model) {
  OwningOpRef<ModuleOp> copy = model.clone();
  // A stage could not see a constant in the result of another.
  PassManager pm(model.getContext());
  buildLoweringPreparation(pm);
  pm.addPass(createCSEPass());
  Block &body = getEntry(*copy).front();
  if (failed(pm.run(*copy)) || failed(qnn::countSearchResults(body)) ||
      failed(qnn::replaceFoundSizes(body, measureEntry)))
    return failure();
  qnn::eraseDeadOps(body);
  return StageCutter(getEntry(*copy)).cut();
}

} // namespace qopt
