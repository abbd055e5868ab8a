#include "lib/finetune/Blocks.h"

#include "dialects/qnn/Graph.h"

#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace qopt {

static bool readsAny(Operation &op, const DenseSet<Value> &values) {
  return llvm::any_of(op.getOperands(),
                      [&](Value operand) { return values.contains(operand); });
}

/// The tensors that change both with the inputs and with the variables.
static DenseSet<Value> findTrainedTensors(Block &body) {
  DenseSet<Value> ofInputs(llvm::from_range, body.getArguments()), ofVariables;
  for (Operation &op : body) {
    if (readsAny(op, ofInputs))
      ofInputs.insert_range(op.getResults());
    if (isa<qnn::VariableOp>(op) || readsAny(op, ofVariables))
      ofVariables.insert_range(op.getResults());
  }
  return llvm::set_intersection(ofInputs, ofVariables);
}

/// For tensors of `student`, the same ones in `teacher`.
static DenseMap<Value, Value> findTargets(func::FuncOp student,
                                          func::FuncOp teacher) {
  DenseMap<StringAttr, Value> named;
  qnn::forEachValue(teacher, [&](Value value) {
    if (StringAttr name = qnn::getTensorName(value))
      named[name] = value;
  });
  DenseMap<Value, Value> targets;
  auto pair = [&](Value value, Value target) {
    if (target && qnn::isFloatTensor(value) &&
        target.getType() == value.getType())
      targets[value] = target;
  };
  qnn::forEachValue(student, [&](Value value) {
    pair(value, named.lookup(qnn::getTensorName(value)));
  });
  for (auto [value, target] :
       llvm::zip(student.front().getTerminator()->getOperands(),
                 teacher.front().getTerminator()->getOperands()))
    pair(value, target);
  return targets;
}

namespace {
struct Cut {
  Operation *last;
  SmallVector<Value> live;
};
} // namespace

static std::vector<Cut> findCuts(Block &body, const DenseSet<Value> &trained,
                                 const DenseMap<Value, Value> &targets) {
  // After so many layers, a cut may cross several tensors.
  const int kFewestLayers = 2, kManyLayers = 8;
  std::vector<Cut> cuts;
  std::optional<Cut> candidate;
  llvm::SetVector<Value> live;
  int numLayers = 0;
  for (Operation &op : body.without_terminator()) {
    if (!trained.contains(op.getResult(0)))
      continue;
    if (candidate && isa<qnn::FakeQuantOp, qnn::ContractionOpInterface>(op)) {
      cuts.push_back(*std::exchange(candidate, std::nullopt));
      numLayers = 0;
    }
    numLayers += isa<qnn::ContractionOpInterface>(op);
    live.insert_range(op.getResults());
    live.remove_if([&](Value value) {
      return llvm::none_of(value.getUsers(), [&](Operation *user) {
        return op.isBeforeInBlock(user) && user != body.getTerminator();
      });
    });
    if (numLayers >= (live.size() > 1 ? kManyLayers : kFewestLayers) &&
        llvm::all_of(live,
                     [&](Value value) { return targets.contains(value); }))
      candidate = Cut{&op, {live.begin(), live.end()}};
  }
  cuts.push_back({body.getTerminator(), {}});
  return cuts;
}

/// The outputs or, for one such as a class's index, the floats that decide it.
static llvm::SetVector<Value> findEnds(Block &body,
                                       const DenseSet<Value> &trained,
                                       const DenseMap<Value, Value> &targets) {
  llvm::SetVector<Value> ends(llvm::from_range,
                              body.getTerminator()->getOperands());
  for (size_t i = 0; i < ends.size(); ++i)
    if (trained.contains(ends[i]) && !targets.contains(ends[i]))
      ends.insert_range(ends[i].getDefiningOp()->getOperands());
  return ends;
}

std::vector<TrainingBlock> cutIntoBlocks(func::FuncOp student,
                                         func::FuncOp teacher) {
  Block &body = student.front();
  DenseSet<Value> trained = findTrainedTensors(body);
  DenseMap<Value, Value> targets = findTargets(student, teacher);
  std::vector<TrainingBlock> blocks;
  llvm::SetVector<Value> ends = findEnds(body, trained, targets);
  DenseSet<Value> taken;
  for (const Cut &cut : findCuts(body, trained, targets)) {
    TrainingBlock block{{}, {}, cut.live};
    SmallVector<Value> wanted = cut.live;
    llvm::append_range(wanted, ends);
    for (Value value : wanted) {
      if (!trained.contains(value) || !targets.contains(value) ||
          cut.last->isBeforeInBlock(value.getDefiningOp()) ||
          !taken.insert(value).second)
        continue;
      block.results.push_back(value);
      block.targets.push_back(targets.at(value));
    }
    if (!block.results.empty())
      blocks.push_back(std::move(block));
  }
  return blocks;
}

} // namespace qopt
