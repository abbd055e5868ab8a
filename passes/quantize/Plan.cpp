#include "passes/quantize/Plan.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/FoundSizes.h"
#include "dialects/qnn/Recipe.h"
#include "dialects/qnn/Scopes.h"
#include "lib/calibration/MinMax.h"
#include "passes/quantize/BlockLayers.h"
#include "passes/quantize/InputForms.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace qopt {

using qnn::QuantizationRule;

void setFallback(Operation *layer, StringRef reason) {
  Builder b(layer->getContext());
  for (Value part : qnn::findLayerParts(layer)) {
    qnn::addRecipeKeys(part, b.getNamedAttr("fallback", b.getBoolAttr(true)));
    if (!reason.empty())
      qnn::setAnnotation(part, qnn::kFloatReasonAttr, b.getStringAttr(reason));
  }
}

static constexpr StringLiteral kCoarseOperand =
    "an operand's range is far wider than its own";
static constexpr StringLiteral kFineReader =
    "a reader takes values far smaller than its range";

static constexpr StringLiteral kRestored = "the configuration restores it";
static constexpr StringLiteral kOtherForm = "its input_form is not static";
static constexpr StringLiteral kFallback = "the accuracy goal needs it";

std::optional<qnn::ChannelLevels>
findInputLevels(qnn::ContractionOpInterface layer) {
  RankedTensorType input = qnn::getTensorType(layer.getInput());
  std::optional<qnn::ChannelLevels> levels =
      qnn::getChannelLevels(qnn::skipPad(layer.getInput()));
  if (levels && layer.getAxes().input == input.getRank() - 1 &&
      !levels->peaks.empty() &&
      llvm::all_equal({static_cast<size_t>(input.getShape().back()),
                       levels->peaks.size(), levels->rms.size()}))
    return levels;
  emitWarning(layer.getLoc(), "keeps one scale for its input, as calibration "
                              "has no levels for its channels; that takes 32 "
                              "rows or pixels");
  return std::nullopt;
}

qnn::RealRange measureRange(ElementsAttr floats) {
  ArrayRef<char> bytes = qnn::getRawBytes(floats);
  MinMax seen;
  seen.update(reinterpret_cast<const float *>(bytes.data()),
              static_cast<int64_t>(bytes.size() / sizeof(float)));
  return seen.getRange();
}

bool isFiniteConstant(Value value) {
  ElementsAttr elements = qnn::getConstant(value);
  return elements && measureRange(elements).isFinite();
}

std::optional<qnn::RealRange> findRange(Value value) {
  if (std::optional<qnn::RealRange> range = qnn::getChosenRange(value))
    return range;
  if (ElementsAttr elements = qnn::getConstant(value))
    return measureRange(elements);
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

bool wasConstant(Value value) {
  std::optional<qnn::RealRange> range = qnn::getCalibratedRange(value);
  std::optional<qnn::ChannelLevels> levels = qnn::getChannelLevels(value);
  return (range && range->getWidth() == 0) ||
         (levels && !levels->mins.empty() && levels->mins == levels->maxs);
}

bool isConstantInput(Value input) {
  // An input of another width is observed after its cast.
  auto cast = dyn_cast_if_present<qnn::CastOp>(qnn::getOnlyReader(input));
  return isa<FloatType>(getElementTypeOrSelf(input)) &&
         wasConstant(cast && !qnn::isFloatTensor(input) ? cast.getResult()
                                                        : input);
}

static StringRef findProductObstacle(qnn::ContractionOpInterface op) {
  if (!isa<qnn::MatMulOp>(op))
    return "its weights are not a constant";
  if (op.getReductionSize() > qnn::kMaxInt8Products &&
      !qnn::Recipe::ofModel(op).integerOnly)
    return "its sums could overflow 32 bits";
  for (Value operand : op->getOperands())
    if (auto range = findRange(operand); range && !range->isFinite())
      return "an operand is not finite";
  return "";
}

static StringRef findLayerObstacle(qnn::ContractionOpInterface op) {
  if (!qnn::hasFilters(op))
    return findProductObstacle(op);
  if (op.getBias() && !qnn::getConstant(op.getBias()))
    return "its bias is not a constant";
  if (qnn::getTensorType(op.getWeights()).getNumElements() == 0)
    return "it has no weights";
  if (!llvm::all_of(op->getOperands().drop_front(), isFiniteConstant))
    return "its weights or bias are not finite";
  return "";
}

/// Whether rounding an operand to 8 bits would wipe out `result`, as when a
/// mask is added, or scores are sliced from among coordinates.
static bool hasCoarseOperand(Operation *op, qnn::RealRange result) {
  QuantizationRule rule = qnn::getQuantizationRule(op);
  bool adds = rule == QuantizationRule::AlignsInputs &&
              isa<qnn::ElementwiseOpInterface>(op);
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    if (!qnn::isFloatTensor(operand))
      return false;
    // The only reader, if it selects, passes its own range on.
    if (!adds && rule != QuantizationRule::Rescales &&
        qnn::getOnlyReader(operand))
      return false;
    std::optional<qnn::RealRange> range = findRange(operand);
    // A mean cancels rounding errors, so only infinity harms it.
    return range &&
           (!range->isFinite() || (rule != QuantizationRule::Rescales &&
                                   isFarNarrower(result, *range)));
  });
}

QuantizationPlan::QuantizationPlan(Block &body, bool withFallbacks)
    : body(body), withFallbacks(withFallbacks),
      full(qnn::Recipe::ofModel(body.getParentOp()).mode == qnn::Mode::Full) {
  findLayers();
  for (Operation &op : llvm::reverse(body)) {
    llvm::for_each(op.getResults(), [&](Value result) { settleRange(result); });
    if (!isa<qnn::ContractionOpInterface>(op))
      floatReasons[&op] = findFloatReason(&op);
    passDemandToOperands(&op);
  }
  for (Value argument : body.getArguments())
    settleRange(argument);
}

/// Why the recipe of a result keeps `op` in float, or nothing.
StringRef QuantizationPlan::findRequest(Operation *op) const {
  for (Value result : op->getResults()) {
    qnn::Recipe recipe = qnn::Recipe::of(result);
    if (recipe.restore)
      return kRestored;
    // Integers have no other way to multiply.
    if (!recipe.fallback || !withFallbacks ||
        (recipe.integerOnly && isa<qnn::ContractionOpInterface>(op)))
      continue;
    auto reason = op->getAttrOfType<StringAttr>(qnn::kFloatReasonAttr);
    return reason && !reason.empty() ? reason.getValue() : StringRef(kFallback);
  }
  if (asksForBlocks(op))
    return "its weights are in blocks";
  if (withFallbacks && getInputForm(op) != qnn::InputForm::Static)
    return kOtherForm;
  return "";
}

bool QuantizationPlan::fallsBack(Operation *op) const {
  StringRef request = findRequest(op);
  return !request.empty() && request != kRestored;
}

/// Calibration gives no bounds to a tensor that it never saw.
static bool wasNeverReached(Operation *layer) {
  Value output = qnn::findLayerOutput(layer);
  std::optional<qnn::RealRange> range =
      output ? qnn::getCalibratedRange(output) : std::nullopt;
  return range && !range->isFinite();
}

void QuantizationPlan::findLayers() {
  bool maySkipLayers = qnn::hasControlFlow(body) || qnn::hasFoundSizes(body);
  for (auto op : body.getOps<qnn::ContractionOpInterface>()) {
    Value result = op.getResult();
    StringRef obstacle =
        qnn::isFloatTensor(result) ? findRequest(op) : "it is not float";
    if (obstacle.empty())
      obstacle = maySkipLayers && wasNeverReached(op) ? "no sample reached it"
                                                      : findLayerObstacle(op);
    floatReasons[op] = obstacle;
    if (!obstacle.empty() || !qnn::hasFilters(op))
      continue;
    qnn::AddOp add = qnn::findBiasAdd(op);
    if (add && isFiniteConstant(qnn::getBiasOperand(add)))
      biasAdds[op] = add;
  }
}

void QuantizationPlan::settleRange(Value value) {
  Demand demand = getDemand(value);
  if (!qnn::isFloatTensor(value) || !(demand.reachesLayer || full))
    return;
  Operation *reader = qnn::getOnlyReader(value);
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
    if ((selects || demand.isPartialSum) && next && next->isFinite())
      demand.range = next;
  }
  demands[value] = demand;
}

StringRef QuantizationPlan::findFloatReason(Operation *op) const {
  QuantizationRule rule = qnn::getQuantizationRule(op);
  if (StringRef request = findRequest(op); !request.empty())
    return request;
  if (rule == QuantizationRule::StaysFloat ||
      rule == QuantizationRule::Converts ||
      !qnn::isFloatTensor(op->getResult(0)))
    return "it has no int8 form";
  Demand demand = getDemand(op->getResult(0));
  if (full && demand.feedsSoftmax && !demand.wantsInt8)
    return "it leads to a softmax, whose mask would set its scale";
  if (demand.reachesOutput && !full)
    return "it leads to an output, which keeps full precision";
  if (!demand.wantsInt8 && !full)
    return "only float ops read it";
  if (full && !isa<qnn::PadOp>(op) && qnn::getConstant(op->getOperand(0)))
    return "its input is a constant";
  if (full && !demand.wantsInt8 && !(demand.range && demand.range->isFinite()))
    return "it has no finite range";
  if (isa<qnn::ElementwiseOpInterface>(op) &&
      llvm::any_of(op->getOperands(), qnn::getConstant))
    return "it has a constant operand that is no layer's bias";
  if (demand.range && hasCoarseOperand(op, *demand.range))
    return kCoarseOperand;
  if (demand.isReadFinely)
    return kFineReader;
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
  // Rounding a sliced layer's input as a whole would undo the slicing.
  auto slice = dyn_cast<qnn::SliceOp>(op);
  // Going on past a sum would leave a whole residual stream in float.
  bool readsFinely =
      (full && slice && slice.getOwnScale()) ||
      getFloatReason(op) == kCoarseOperand || fallsBack(op) ||
      (getFloatReason(op) == kFineReader && !isa<qnn::AddOp, qnn::SubOp>(op));
  bool feedsSoftmax = isa<qnn::SoftmaxOp, qnn::ExpOp>(op) ||
                      (!isa<qnn::ContractionOpInterface>(op) &&
                       llvm::any_of(op->getResults(), [&](Value result) {
                         return getDemand(result).feedsSoftmax;
                       }));
  for (Value operand : op->getOperands()) {
    Demand &demand = demands[operand];
    demand.feedsSoftmax |= feedsSoftmax;
    demand.isReadFinely |= readsFinely;
    demand.wantsInt8 |= runsInInt8;
    demand.reachesLayer |= reachesLayer;
    demand.reachesOutput |= !reachesLayer;
  }
}

/// Whether `value` is a layer's result that a sum takes as its accumulator.
bool QuantizationPlan::staysWide(Value value) const {
  Operation *sum = qnn::getOnlyReader(value);
  auto isLoneLayer = [&](Value operand) {
    Operation *op = operand.getDefiningOp();
    return op && qnn::getOnlyReader(operand) &&
           (isa<qnn::ContractionOpInterface>(op) ||
            llvm::any_of(op->getOperands(), [&](Value product) {
              return getBiasAdd(product.getDefiningOp()) == op;
            }));
  };
  return isa_and_present<qnn::AddOp, qnn::SubOp>(sum) && isLoneLayer(value) &&
         (sum->getOperand(0) == value || !isLoneLayer(sum->getOperand(0)));
}

std::vector<Value> QuantizationPlan::findScaleOwners() const {
  auto selects = [&](Operation *op) {
    return op && qnn::getQuantizationRule(op) == QuantizationRule::KeepsScale &&
           getFloatReason(op).empty();
  };
  llvm::SetVector<Value> owners;
  qnn::forEachValue(body.getParentOp(), [&](Value value) {
    if (!qnn::isFloatTensor(value) || !getDemand(value).wantsInt8 ||
        qnn::getConstant(value) || selects(value.getDefiningOp()) ||
        staysWide(value))
      return;
    // The only reader, if it selects or joins, passes its own range on.
    Value owner = qnn::getCalibratedRange(value) ? value : nullptr;
    for (Operation *reader = qnn::getOnlyReader(value);
         selects(reader) || (isa_and_present<qnn::ConcatOp>(reader) &&
                             getFloatReason(reader).empty());
         reader = qnn::getOnlyReader(reader->getResult(0)))
      if (qnn::getCalibratedRange(reader->getResult(0)))
        owner = reader->getResult(0);
    if (owner)
      owners.insert(owner);
  });
  return {owners.begin(), owners.end()};
}

} // namespace qopt
