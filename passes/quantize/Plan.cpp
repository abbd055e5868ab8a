#include "passes/quantize/Plan.h"

#include "dialects/qnn/Builders.h"

#include <cmath>

using namespace mlir;

namespace qopt {

using qnn::QuantizationRule;

/// The only op that reads the elements of `value`, or null.
static Operation *getOnlyReader(Value value) {
  auto readers = llvm::make_filter_range(value.getUsers(), [](Operation *user) {
    return !isa<qnn::ShapeOfOp>(user);
  });
  return llvm::hasSingleElement(readers) ? *readers.begin() : nullptr;
}

static bool isFiniteConstant(Value value) {
  ElementsAttr elements = qnn::getConstant(value);
  if (!elements)
    return false;
  qnn::ElementsView<float> values(elements);
  return llvm::all_of(llvm::seq(elements.getNumElements()),
                      [&](int64_t i) { return std::isfinite(values[i]); });
}

/// A tensor's own range, or else that of the tensor whose values it selects.
static std::optional<qnn::RealRange> findRange(Value value) {
  if (std::optional<qnn::RealRange> range = qnn::getCalibratedRange(value))
    return range;
  Operation *op = value.getDefiningOp();
  if (!op || qnn::getQuantizationRule(op) != QuantizationRule::KeepsScale)
    return std::nullopt;
  std::optional<qnn::RealRange> range = findRange(op->getOperand(0));
  if (auto injects = dyn_cast<qnn::RealAttributesOpInterface>(op);
      injects && range) {
    auto injected = static_cast<float>(injects.getInjectedValue());
    range = {std::min(range->min, injected), std::max(range->max, injected)};
  }
  return range;
}

static StringRef findLayerObstacle(qnn::ContractionOpInterface op) {
  if (!qnn::getConstant(op.getWeights()))
    return "its weights are not a constant";
  if (op.getBias() && !qnn::getConstant(op.getBias()))
    return "its bias is not a constant";
  RankedTensorType weights = qnn::getTensorType(op.getWeights());
  if (weights.getNumElements() == 0)
    return "it has no weights";
  if (weights.getNumElements() !=
      op.getReductionSize() * weights.getDimSize(op.getAxes().weightsOutput))
    return "its weights are a batch of matrices";
  if (!llvm::all_of(op->getOperands().drop_front(), isFiniteConstant))
    return "its weights or bias are not finite";
  return "";
}

QuantizationPlan::QuantizationPlan(Block &body) {
  findLayers(body);
  for (Operation &op : llvm::reverse(body)) {
    llvm::for_each(op.getResults(), [&](Value result) { settleRange(result); });
    if (!isa<qnn::ContractionOpInterface>(op))
      floatReasons[&op] = findFloatReason(&op);
    passDemandToOperands(&op);
  }
  for (Value argument : body.getArguments())
    settleRange(argument);
}

void QuantizationPlan::findLayers(Block &body) {
  for (auto op : body.getOps<qnn::ContractionOpInterface>()) {
    Value result = op.getResult();
    StringRef obstacle =
        isFloatTensor(result) ? findLayerObstacle(op) : "it is not float";
    floatReasons[op] = obstacle;
    if (!obstacle.empty() || op.getBias() || !result.hasOneUse())
      continue;
    auto add = dyn_cast<qnn::AddOp>(*result.user_begin());
    if (add && add.getType() == result.getType() &&
        qnn::isChannelwise(getBiasOperand(add), result, op.getAxes().result) &&
        isFiniteConstant(getBiasOperand(add)))
      biasAdds[op] = add;
  }
}

void QuantizationPlan::settleRange(Value value) {
  if (!isFloatTensor(value))
    return;
  Demand demand = getDemand(value);
  Operation *reader = getOnlyReader(value);
  demand.hasOneReader = reader != nullptr;
  demand.range = findRange(value);
  if (reader && demand.wantsInt8 && !isa<qnn::ContractionOpInterface>(reader)) {
    QuantizationRule rule = qnn::getQuantizationRule(reader);
    bool adds = rule == QuantizationRule::AlignsInputs &&
                isa<qnn::ElementwiseOpInterface>(reader);
    // A reader that only selects values gives the same result if they are
    // rounded and saturated to its range beforehand.
    bool selects = !adds && rule != QuantizationRule::Rescales;
    demand.isPartialSum = adds && !demand.range;
    std::optional<qnn::RealRange> next = getDemand(reader->getResult(0)).range;
    if ((selects || demand.isPartialSum) && next && std::isfinite(next->min) &&
        std::isfinite(next->max))
      demand.range = next;
  }
  demands[value] = demand;
}

StringRef QuantizationPlan::findFloatReason(Operation *op) const {
  QuantizationRule rule = qnn::getQuantizationRule(op);
  if (rule == QuantizationRule::StaysFloat ||
      rule == QuantizationRule::Converts || !isFloatTensor(op->getResult(0)))
    return "it has no int8 form";
  Demand demand = getDemand(op->getResult(0));
  if (demand.reachesOutput)
    return "it leads to an output, which keeps full precision";
  if (!demand.wantsInt8)
    return "only float ops read it";
  if (isa<qnn::ElementwiseOpInterface>(op) &&
      llvm::any_of(op->getOperands(), qnn::getConstant))
    return "it has a constant operand that is no layer's bias";
  return "";
}

void QuantizationPlan::passDemandToOperands(Operation *op) {
  if (isa<qnn::ShapeOfOp>(op))
    return;
  bool runsInInt8 = getFloatReason(op).empty();
  bool reachesLayer =
      runsInInt8 || llvm::any_of(op->getResults(), [&](Value result) {
        return getDemand(result).reachesLayer;
      });
  for (Value operand : op->getOperands()) {
    Demand &demand = demands[operand];
    demand.wantsInt8 |= runsInInt8;
    demand.reachesLayer |= reachesLayer;
    demand.reachesOutput |= !reachesLayer;
  }
}

} // namespace qopt
