#include "lib/tuning/Inspect.h"

#include "dialects/qnn/Builders.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Figures.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

using namespace mlir;

namespace qopt {
namespace {
using Trace = StagedModel::Trace;
using Comparison =
    function_ref<void(size_t variant, const Trace &base, const Trace &)>;

/// Compares each variant, the first too, with the first.
LogicalResult compareVariants(Evaluator &evaluator, ArrayRef<Variant> variants,
                              const SampleStore &samples,
                              const Selection &selection, Comparison compare) {
  return evaluator.forEachBatch(
      "measuring layers", variants, samples, selection,
      [&](const Evaluator::Visit &visit) {
        FailureOr<Trace> base = visit.models[0].run(visit.inputs);
        if (failed(base))
          return failure();
        for (auto [index, model] : llvm::enumerate(visit.models)) {
          FailureOr<Trace> trace = model.run(visit.inputs, &*base);
          if (failed(trace))
            return failure();
          compare(index, *base, *trace);
        }
        return success();
      });
}

/// One meter for each of the model's own outputs.
struct OutputNoise {
  explicit OutputNoise(ModuleOp model)
      : meters(getEntry(model).getNumResults()) {}

  void add(const Trace &base, const Trace &trace) {
    for (auto [meter, expected, got] :
         llvm::zip(meters, base.outputs, trace.outputs))
      meter.add(*expected, *got);
  }
  double getTotal() const {
    double total = 0;
    for (const NoiseMeter &meter : meters)
      total += meter.getRatio();
    return total;
  }

  std::vector<NoiseMeter> meters;
};

/// Returns the results of `layers` as well. One that a pass has merged away is
/// a scalar, which `addIfTapped` ignores.
Variant withLayerOutputs(Variant variant, ArrayRef<Layer> layers) {
  return [=](ModuleOp copy, const IRMapping &mapping) {
    if (failed(variant(copy, mapping)))
      return failure();
    llvm::StringMap<Value> named;
    qnn::forEachValue(getEntry(copy), [&](Value value) {
      if (StringAttr name = qnn::getTensorName(value);
          name &&
          (qnn::isFloatTensor(value) || qnn::isQuantized(value.getType())))
        named[name] = value;
    });
    auto b = OpBuilder::atBlockBegin(&getEntry(copy).front());
    addOutputs(copy, llvm::map_to_vector(layers, [&](const Layer &layer) {
                 Value value = named.lookup(layer.name);
                 return value ? value : qnn::createScalar(b, copy.getLoc(), 0);
               }));
    return success();
  };
}

void addIfTapped(NoiseMeter &meter, const Trace &base, const Trace &trace,
                 size_t output) {
  if (base.outputs[output]->shape == trace.outputs[output]->shape)
    meter.add(*base.outputs[output], *trace.outputs[output]);
}

std::optional<double> getSqnrIfAny(const NoiseMeter &meter) {
  return meter.signal > 0 ? std::optional(meter.getSqnrDb()) : std::nullopt;
}

class Inspector {
public:
  Inspector(Evaluator &evaluator, const PipelineBuilder &round,
            const SampleStore &samples, Selection selection,
            std::vector<Layer> layers)
      : evaluator(evaluator), round(round), samples(samples),
        selection(std::move(selection)), layers(std::move(layers)),
        findings(this->layers.size()),
        firstTap(getEntry(evaluator.getModel()).getNumResults()) {}

  FailureOr<std::vector<LayerFindings>> run() {
    constexpr size_t kLayersAtOnce = 16;
    if (failed(evaluator.withCopy(roundAll(round),
                                  [&](ModuleOp copy) {
                                    describe(copy);
                                    return success();
                                  })) ||
        failed(measureWhole()))
      return failure();
    for (size_t first = 0; first < layers.size(); first += kLayersAtOnce)
      if (failed(measureAlone(first,
                              std::min(kLayersAtOnce, layers.size() - first))))
        return failure();
    llvm::stable_sort(findings,
                      [](const LayerFindings &a, const LayerFindings &b) {
                        return a.outputNoise > b.outputNoise;
                      });
    return std::move(findings);
  }

private:
  static Value getObservedInput(const Layer &layer) {
    Operation *op = layer.ops.front();
    return isa<qnn::GatherOp>(op) ? layer.output
                                  : qnn::skipPad(op->getOperand(0));
  }

  void describe(ModuleOp rounded) {
    constexpr size_t kBins = 64;
    llvm::StringMap<qnn::ContractionOpInterface> byName;
    rounded.walk([&](qnn::ContractionOpInterface op) {
      if (Value output = qnn::findLayerOutput(op);
          output && qnn::isQuantized(op.getInput().getType()))
        byName.try_emplace(qnn::getTensorName(output), op);
    });
    double total = 0;
    for (const Layer &layer : layers)
      total += layer.multiplyAdds;
    for (auto [layer, found] : llvm::zip(layers, findings)) {
      found.name = layer.name;
      found.kind = isa<qnn::GatherOp>(layer.ops.front())
                       ? "embedding"
                       : layer.ops.front()->getName().stripDialect();
      found.floatReason = layer.floatReason;
      found.precision = getPrecision(layer);
      found.multiplyAddShare = total > 0 ? layer.multiplyAdds / total : 0;
      found.weightBits =
          layer.floatReason.empty() || hasInt8Weights(layer) ? 8 : 0;
      Value input = getObservedInput(layer);
      found.span = qnn::getCalibratedRange(input).value_or(
          findRange(input).value_or(qnn::RealRange{0, 0}));
      if (qnn::ContractionOpInterface op = byName.lookup(layer.name);
          op && found.precision == Precision::Int8) {
        qnn::QuantParams params = qnn::QuantParams::of(op.getInput());
        qnn::RealRange held = getHeldRange(params);
        found.inputBits = static_cast<int>(params.width);
        found.weightBits =
            static_cast<int>(qnn::QuantParams::of(op.getWeights()).width);
        found.held = held;
        found.span = {std::min(found.span.min, held.min),
                      std::max(found.span.max, held.max)};
      }
      if (found.span.isFinite() && found.span.getWidth() > 0)
        found.histogram.resize(kBins);
    }
  }

  /// Returns how many values are clipped.
  static double countValues(ArrayRef<float> values, LayerFindings &found) {
    if (found.histogram.empty())
      return 0;
    auto last = static_cast<double>(found.histogram.size() - 1);
    double perUnit = (last + 1) / found.span.getWidth(), clipped = 0;
    qnn::RealRange held =
        found.held.value_or(qnn::RealRange{-INFINITY, INFINITY});
    // Within half a step of an end, a value is only rounded.
    double margin = held.getWidth() / ((2 << found.inputBits) - 2);
    for (float value : values) {
      if (value == 0 || std::isnan(value))
        continue;
      ++found.histogram[static_cast<size_t>(
          std::clamp((value - found.span.min) * perUnit, 0.0, last))];
      clipped += value < held.min - margin || value > held.max + margin;
    }
    return clipped;
  }

  LogicalResult measureWhole() {
    std::vector<Value> inputs;
    llvm::transform(layers, std::back_inserter(inputs), getObservedInput);
    Variant base = [&](ModuleOp copy, const IRMapping &mapping) {
      return success(
          succeeded(withLayerOutputs(returning({}), layers)(copy, mapping)) &&
          succeeded(returning(inputs)(copy, mapping)));
    };
    std::vector<NoiseMeter> meters(layers.size());
    std::vector<double> clipped(layers.size()), counts(layers.size());
    auto compare = [&](size_t variant, const Trace &base, const Trace &trace) {
      for (size_t i = 0; i < layers.size() && variant > 0; ++i) {
        addIfTapped(meters[i], base, trace, firstTap + i);
        ArrayRef<float> values =
            getFloats(*base.outputs[firstTap + layers.size() + i]);
        clipped[i] += countValues(values, findings[i]);
        counts[i] += static_cast<double>(values.size());
      }
    };
    if (failed(compareVariants(
            evaluator, {base, withLayerOutputs(roundAll(round), layers)},
            samples, selection, compare)))
      return failure();
    for (auto [i, found] : llvm::enumerate(findings)) {
      found.accumulatedSqnrDb = getSqnrIfAny(meters[i]);
      found.clippedShare = clipped[i] / std::max(counts[i], 1.0);
    }
    return success();
  }

  LogicalResult measureAlone(size_t first, size_t count) {
    std::vector<Variant> variants = {withLayerOutputs(returning({}), layers)};
    for (const Layer &layer : ArrayRef(layers).slice(first, count))
      variants.push_back(withLayerOutputs(roundOnly(layer, round), layers));
    std::vector<NoiseMeter> own(count);
    std::vector<OutputNoise> noise(count, OutputNoise(evaluator.getModel()));
    auto compare = [&](size_t variant, const Trace &base, const Trace &trace) {
      if (variant-- == 0)
        return;
      addIfTapped(own[variant], base, trace, firstTap + first + variant);
      noise[variant].add(base, trace);
    };
    if (failed(
            compareVariants(evaluator, variants, samples, selection, compare)))
      return failure();
    for (size_t i = 0; i < count; ++i) {
      findings[first + i].ownSqnrDb = getSqnrIfAny(own[i]);
      findings[first + i].outputNoise = noise[i].getTotal();
    }
    return success();
  }

  Evaluator &evaluator;
  const PipelineBuilder &round;
  const SampleStore &samples;
  Selection selection;
  std::vector<Layer> layers;
  std::vector<LayerFindings> findings;
  size_t firstTap;
};
} // namespace

FailureOr<std::vector<LayerFindings>>
inspectLayers(Evaluator &evaluator, const PipelineBuilder &round,
              const SampleStore &samples) {
  ModuleOp model = evaluator.getModel();
  FailureOr<std::vector<Layer>> layers = findLayers(model, samples);
  if (failed(layers))
    return failure();
  FailureOr<Selection> selection =
      evaluator.selectAffordable(samples, static_cast<double>(layers->size()));
  if (failed(selection))
    return failure();
  return Inspector(evaluator, round, samples, *selection, std::move(*layers))
      .run();
}

} // namespace qopt
