#include "lib/tuning/Scores.h"

#include "dialects/qnn/Scopes.h"
#include "lib/execution/Signature.h"
#include "passes/quantize/Plan.h"
#include "passes/train/Expr.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace qopt {

/// A mask's huge values would drown the noise of the scores that it goes with.
static Value findUnmasked(Value scores) {
  Operation *op = scores.getDefiningOp();
  std::optional<qnn::RealRange> whole = findRange(scores);
  if (whole && !whole->isFinite() &&
      qnn::getQuantizationRule(op) == qnn::QuantizationRule::KeepsScale)
    return op->getOperand(0);
  if (whole && isa<qnn::AddOp, qnn::SubOp, qnn::WhereOp>(op))
    for (Value operand : op->getOperands())
      if (std::optional<qnn::RealRange> part =
              qnn::isFloatTensor(operand) && !qnn::getConstant(operand)
                  ? findRange(operand)
                  : std::nullopt;
          part && isFarNarrower(*part, *whole))
        return operand;
  return scores;
}

DenseSet<Value> findDetections(ModuleOp model) {
  Block &body = getEntry(model).front();
  // Layers that work on the detections have no other witness.
  DenseSet<Operation *> leadToLayers;
  for (Operation &op : llvm::reverse(body))
    if (isa<qnn::ContractionOpInterface>(op) ||
        llvm::any_of(op.getUsers(), [&](Operation *user) {
          return leadToLayers.contains(user);
        }))
      leadToLayers.insert(&op);
  DenseSet<Value> detections;
  for (Operation &op : body)
    if ((isa<qnn::SearchOpInterface>(op) && !leadToLayers.contains(&op)) ||
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return detections.contains(operand);
        }))
      detections.insert_range(op.getResults());
  return detections;
}

void addScoreOutputs(ModuleOp model) {
  func::FuncOp entry = getEntry(model);
  qnn::Scopes scopes(entry.front());
  DenseSet<Value> detections = findDetections(model);
  llvm::SetVector<Value> sources(llvm::from_range,
                                 entry.front().getTerminator()->getOperands());
  size_t numOutputs = sources.size();
  for (size_t i = 0; i < sources.size(); ++i) {
    Value value = sources[i];
    Operation *op = value.getDefiningOp();
    if (!op || isa<qnn::ConstantOp, qnn::ShapeOfOp>(op) || scopes.of(op).owner)
      continue;
    if (getElementTypeOrSelf(value).isInteger() || detections.contains(value))
      sources.insert_range(op->getOperands());
    else if (i < numOutputs || !qnn::isFloatTensor(value))
      continue;
    else if (Value unmasked = findUnmasked(value); unmasked != value)
      sources.insert(unmasked);
    else if (std::optional<qnn::RealRange> range = findRange(value);
             range && range->isFinite())
      train::appendResult(entry, value, "scores/" + Twine(i));
  }
}

void truncateOutputs(ModuleOp model, unsigned count) {
  func::FuncOp entry = getEntry(model);
  if (entry.getNumResults() == count)
    return;
  llvm::BitVector dropped(entry.getNumResults());
  dropped.set(count, dropped.size());
  entry.front().getTerminator()->eraseOperands(dropped);
  // Only a function of another kind can refuse.
  std::ignore = entry.eraseResults(dropped);
  qnn::eraseDeadOps(entry.front());
}

} // namespace qopt
