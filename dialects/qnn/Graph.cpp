#include "dialects/qnn/Graph.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Softmax.h"

using namespace mlir;

namespace qopt::qnn {

static bool holdsQnnOps(Operation &parent) {
  return parent
      .walk([&](ShapeInferenceOpInterface op) {
        return op == &parent ? WalkResult::advance() : WalkResult::interrupt();
      })
      .wasInterrupted();
}

LogicalResult forEachGraph(ModuleOp module,
                           function_ref<LogicalResult(func::FuncOp)> visit) {
  for (auto function : module.getOps<func::FuncOp>()) {
    // Such as a harness that calls the model.
    if (!holdsQnnOps(*function))
      continue;
    if (!function.getBody().hasOneBlock() ||
        llvm::any_of(function.front(), holdsQnnOps))
      return emitError(function.getLoc(),
                       "cannot quantize across control flow");
    if (failed(visit(function)))
      return failure();
  }
  return success();
}

Operation *getOnlyReader(Value value) {
  auto readers = llvm::make_filter_range(
      value.getUsers(), [](Operation *user) { return !isa<ShapeOfOp>(user); });
  return llvm::hasSingleElement(readers) ? *readers.begin() : nullptr;
}

/// The only reader of `value`, or the last op of a guard that alone reads it.
static Operation *findNextStep(Value value) {
  for (Operation *user : value.getUsers())
    if (isa<WhereOp>(user) && matchNanGuard(user->getResult(0)) == value)
      return user;
  return getOnlyReader(value);
}

Value findLayerOutput(Operation *op) {
  while (op && op->getNumResults() == 1) {
    if (getTensorName(op->getResult(0)))
      return op->getResult(0);
    op = findNextStep(op->getResult(0));
  }
  return nullptr;
}

SmallVector<Value> findLayerParts(Operation *layer) {
  SmallVector<Value> parts = {layer->getResult(0)};
  if (Value output = findLayerOutput(layer))
    parts.push_back(output);
  if (Value input = layer->getOperand(0); skipPad(input) != input)
    parts.push_back(input);
  return parts;
}

Value skipPad(Value value) {
  auto pad = value.getDefiningOp<PadOp>();
  return pad && pad.getFill().isZero() && !getTensorName(value) ? pad.getInput()
                                                                : value;
}

Value skipSelections(Value value, function_ref<bool(Operation *)> mayPass) {
  while (Operation *op = value.getDefiningOp()) {
    if (getQuantizationRule(op) != QuantizationRule::KeepsScale ||
        (mayPass && !mayPass(op)))
      break;
    value = op->getOperand(0);
  }
  return value;
}

std::optional<RealRange> findSeenRange(Value value) {
  for (Operation *op = value.getDefiningOp(); !getCalibratedRange(value) && op;
       op = value.getDefiningOp()) {
    bool moves = getQuantizationRule(op) == QuantizationRule::KeepsScale &&
                 !isa<RealAttributesOpInterface>(op);
    if (!moves && !isa<QuantizeOp, DequantizeOp, RequantizeOp>(op))
      break;
    value = op->getOperand(0);
  }
  return getCalibratedRange(value);
}

QuantizeOp findHighBytes(ContractionOpInterface layer) {
  auto low = skipSelections(layer.getInput()).getDefiningOp<QuantizeOp>();
  auto rest = low ? low.getInput().getDefiningOp<SubOp>() : nullptr;
  auto real = rest ? rest.getRhs().getDefiningOp<DequantizeOp>() : nullptr;
  auto high = real ? real.getInput().getDefiningOp<QuantizeOp>() : nullptr;
  return high && high.getInput() == rest.getLhs() ? high : nullptr;
}

bool hasFilters(ContractionOpInterface layer) {
  RankedTensorType weights = getTensorType(layer.getWeights());
  return getConstant(layer.getWeights()) &&
         weights.getNumElements() ==
             layer.getReductionSize() *
                 weights.getDimSize(layer.getAxes().weightsOutput);
}

} // namespace qopt::qnn
