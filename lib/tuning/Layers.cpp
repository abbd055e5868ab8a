#include "lib/tuning/Layers.h"

#include "dialects/qnn/Recipe.h"
#include "lib/execution/Signature.h"
#include "passes/quantize/Embedding.h"
#include "passes/quantize/InputForms.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/WeightOnly.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace qopt {

double countMultiplyAdds(qnn::ContractionOpInterface layer) {
  return static_cast<double>(
             qnn::getTensorType(layer.getResult()).getNumElements()) *
         static_cast<double>(layer.getReductionSize());
}

/// Nothing for an op that is no layer.
static std::optional<StringRef> findLayerReason(Operation *op,
                                                const QuantizationPlan &plan) {
  if (isa<qnn::ContractionOpInterface>(op) &&
      qnn::isFloatTensor(op->getResult(0)))
    return plan.getFloatReason(op);
  auto gather = dyn_cast<qnn::GatherOp>(op);
  if (!gather || !isEmbedding(gather) || !plan.getDemand(gather).reachesLayer)
    return std::nullopt;
  qnn::Recipe recipe = qnn::Recipe::of(gather);
  return recipe.restore || recipe.fallback || recipe.blockSize > 0
             ? plan.getFloatReason(op)
             : "";
}

FailureOr<std::vector<Layer>> findLayers(ModuleOp model,
                                         const SampleStore &samples) {
  DenseMap<StringAttr, double> multiplyAdds;
  if (!samples.empty()) {
    OwningOpRef<ModuleOp> fixed = specializeFor(model, samples);
    if (!fixed)
      return failure();
    fixed->walk([&](qnn::ContractionOpInterface layer) {
      if (Value output = qnn::findLayerOutput(layer))
        multiplyAdds[qnn::getTensorName(output)] += countMultiplyAdds(layer);
    });
  }

  Block &body = getEntry(model).front();
  QuantizationPlan plan(body, /*withFallbacks=*/true);
  llvm::MapVector<Value, Layer> byOutput;
  for (Operation &op : body) {
    std::optional<StringRef> reason = findLayerReason(&op, plan);
    Value output = reason ? qnn::findLayerOutput(&op) : nullptr;
    if (!reason || !output)
      continue;
    StringAttr name = qnn::getTensorName(output);
    Layer layer{
        name.str(), {}, output, reason->str(), multiplyAdds.lookup(name)};
    Operation *producer = qnn::skipPad(op.getOperand(0)).getDefiningOp();
    layer.readsFloats = !producer || !plan.getFloatReason(producer).empty();
    Layer &whole = byOutput.insert({output, layer}).first->second;
    whole.ops.push_back(&op);
    if (ElementsAttr weights =
            qnn::getConstant(op.getOperand(isa<qnn::GatherOp>(op) ? 0 : 1)))
      whole.numWeights += static_cast<double>(weights.getNumElements());
  }
  std::vector<Layer> layers;
  llvm::append_range(layers, llvm::make_second_range(byOutput));
  return layers;
}

static void setLayerFlag(const Layer &layer, const IRMapping &mapping,
                         StringRef key, bool value) {
  Builder b(layer.output.getContext());
  for (Operation *op : layer.ops)
    for (Value part : qnn::findLayerParts(mapping.lookupOrDefault(op)))
      qnn::addRecipeKeys(part, b.getNamedAttr(key, b.getBoolAttr(value)));
}

void setFallback(const Layer &layer, StringRef reason,
                 const IRMapping &mapping) {
  for (Operation *op : layer.ops)
    setFallback(mapping.lookupOrDefault(op), reason);
}

void raise(const Layer &layer, Precision precision, StringRef reason,
           const IRMapping &mapping) {
  if (precision == Precision::Float)
    return setFallback(layer, reason, mapping);
  Builder b(layer.output.getContext());
  for (Operation *original : layer.ops) {
    Operation *op = mapping.lookupOrDefault(original);
    qnn::addRecipeKeys(
        op->getResult(0),
        b.getNamedAttr("input_form", b.getStringAttr(getName(precision))));
    op->setDiscardableAttr(qnn::kFloatReasonAttr, b.getStringAttr(reason));
  }
}

Precision getPrecision(const Layer &layer) {
  qnn::InputForm form = getInputForm(layer.ops.front());
  if (form == qnn::InputForm::Static &&
      (!layer.floatReason.empty() || qnn::Recipe::of(layer.output).fallback))
    return Precision::Float;
  return static_cast<Precision>(form);
}

StringRef getName(Precision precision) {
  return precision == Precision::Float
             ? "float"
             : getName(static_cast<qnn::InputForm>(precision));
}

static qnn::Recipe getLayerRecipe(const Layer &layer) {
  return qnn::Recipe::of(layer.ops.front()->getResult(0));
}

bool mayGetInt8Weights(const Layer &layer) {
  return !getLayerRecipe(layer).int8Weights.has_value() &&
         llvm::all_of(layer.ops, canBeWeightOnly);
}

void setInt8Weights(const Layer &layer, const IRMapping &mapping) {
  setLayerFlag(layer, mapping, "int8_weights", true);
}

bool hasInt8Weights(const Layer &layer) {
  qnn::Recipe recipe = getLayerRecipe(layer);
  return getPrecision(layer) == Precision::Float &&
         recipe.int8Weights.value_or(false) &&
         llvm::all_of(layer.ops, canBeWeightOnly);
}

static void dropModelKeys(ModuleOp model, ArrayRef<StringRef> names) {
  func::FuncOp entry = getEntry(model);
  NamedAttrList keys(entry->getAttrOfType<DictionaryAttr>(qnn::kRecipeAttr));
  for (StringRef name : names)
    keys.erase(name);
  entry->setDiscardableAttr(qnn::kRecipeAttr,
                            keys.getDictionary(model.getContext()));
}

Variant roundAll(PipelineBuilder round) {
  return [round = std::move(round)](ModuleOp copy, const IRMapping &) {
    dropModelKeys(copy, {"raw_inputs", "raw_outputs"});
    return runPasses(copy, round);
  };
}

Variant roundOnly(const Layer &layer, PipelineBuilder round) {
  return [&layer, round = std::move(round)](ModuleOp copy,
                                            const IRMapping &mapping) {
    dropModelKeys(copy, {"raw_inputs", "raw_outputs", "input_bits",
                         "output_bits", "integer_only"});
    Builder b(copy.getContext());
    qnn::addRecipeKeys(getEntry(copy),
                       b.getNamedAttr("fallback", b.getBoolAttr(true)));
    copy.walk([&](qnn::ContractionOpInterface other) {
      if (qnn::Recipe::of(other.getResult()).int8Weights)
        qnn::addRecipeKeys(
            other.getResult(),
            b.getNamedAttr("int8_weights", b.getBoolAttr(false)));
    });
    setLayerFlag(layer, mapping, "fallback", false);
    setLayerFlag(layer, mapping, "restore", false);
    return runPasses(copy, round);
  };
}

} // namespace qopt
