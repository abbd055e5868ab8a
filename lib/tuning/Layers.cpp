#include "lib/tuning/Layers.h"

#include "dialects/qnn/Recipe.h"
#include "lib/execution/Signature.h"
#include "passes/quantize/Embedding.h"
#include "passes/quantize/Plan.h"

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
  if (isa<qnn::ContractionOpInterface>(op) && isFloatTensor(op->getResult(0)))
    return plan.getFloatReason(op);
  auto gather = dyn_cast<qnn::GatherOp>(op);
  if (!gather || !isEmbedding(gather) || !plan.getDemand(gather).reachesLayer)
    return std::nullopt;
  qnn::Recipe recipe = qnn::Recipe::of(gather);
  return recipe.restore || recipe.fallback ? plan.getFloatReason(op) : "";
}

FailureOr<std::vector<Layer>> findLayers(ModuleOp model,
                                         const SampleStore &samples) {
  OwningOpRef<ModuleOp> fixed = specializeFor(model, samples);
  if (!fixed)
    return failure();
  DenseMap<StringAttr, double> multiplyAdds;
  fixed->walk([&](qnn::ContractionOpInterface layer) {
    if (Value output = findLayerOutput(layer))
      multiplyAdds[qnn::getTensorName(output)] += countMultiplyAdds(layer);
  });

  Block &body = getEntry(model).front();
  QuantizationPlan plan(body, /*withFallbacks=*/true);
  llvm::MapVector<Value, Layer> byOutput;
  for (Operation &op : body) {
    std::optional<StringRef> reason = findLayerReason(&op, plan);
    Value output = reason ? findLayerOutput(&op) : nullptr;
    if (!reason || !output)
      continue;
    StringAttr name = qnn::getTensorName(output);
    Layer layer{
        name.str(), {}, output, reason->str(), multiplyAdds.lookup(name)};
    byOutput.insert({output, layer}).first->second.ops.push_back(&op);
  }
  std::vector<Layer> layers;
  llvm::append_range(layers, llvm::make_second_range(byOutput));
  return layers;
}

static void setFlag(const Layer &layer, const IRMapping &mapping, StringRef key,
                    bool flag) {
  SmallVector<Value> parts = {layer.output};
  for (Operation *op : layer.ops) {
    parts.push_back(op->getResult(0));
    if (Value input = op->getOperand(0); skipPad(input) != input)
      parts.push_back(input);
  }
  Builder b(layer.output.getContext());
  for (Value part : parts)
    qnn::addRecipeKeys(mapping.lookupOrDefault(part),
                       b.getNamedAttr(key, b.getBoolAttr(flag)));
}

void setFallback(const Layer &layer, const IRMapping &mapping) {
  setFlag(layer, mapping, "fallback", true);
}

static void dropModelKeys(ModuleOp model, ArrayRef<StringRef> names) {
  func::FuncOp entry = getEntry(model);
  NamedAttrList keys(entry->getAttrOfType<DictionaryAttr>(qnn::kRecipeAttr));
  for (StringRef name : names)
    keys.erase(name);
  entry->setDiscardableAttr(qnn::kRecipeAttr,
                            keys.getDictionary(model.getContext()));
}

Variant roundAllBut(std::vector<const Layer *> moved, PipelineBuilder round) {
  return [moved = std::move(moved),
          round = std::move(round)](ModuleOp copy, const IRMapping &mapping) {
    dropModelKeys(copy, {"raw_inputs", "raw_outputs"});
    for (const Layer *layer : moved)
      setFallback(*layer, mapping);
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
    setFlag(layer, mapping, "fallback", false);
    setFlag(layer, mapping, "restore", false);
    return runPasses(copy, round);
  };
}

} // namespace qopt
