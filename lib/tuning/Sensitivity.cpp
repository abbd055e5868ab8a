// A layer's rounding error e reaches the outputs as J e. For random signs v,
// the mean of (v . J e)^2 is the power of that, and one backward pass gives
// v J for all layers at once. So the probe is the float model, with each layer
// computed in integers on the side, and with the gradient at each layer.
//
// With a finer input form, the weights' error stays. It is found on the exact
// input, since a byte may wipe out most of what the weights multiply. The
// gradient at the input gives what each form's rounding adds to that.

#include "lib/tuning/Sensitivity.h"

#include "dialects/qnn/FoundSizes.h"
#include "dialects/qnn/Graph.h"
#include "lib/calibration/MinMax.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Figures.h"
#include "passes/quantize/Embedding.h"
#include "passes/quantize/InputForms.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Weights.h"
#include "passes/train/Expr.h"
#include "passes/train/Passes.h"

#include <numeric>
#include <random>

using namespace mlir;

namespace qopt {
namespace {

/// What the probe shows of one op, in this order.
enum class Tap : uint8_t {
  Input,
  Exact,
  WeightsRounded,
  Rounded,
  Gradient,
  InputGradient
};
constexpr int64_t kNumTaps = 6;

/// The sum of `gradient` times the error of rounding `values` to `range`, in
/// `numSteps`.
double projectRounding(ArrayRef<float> values, const float *gradient,
                       qnn::RealRange range, int64_t numSteps) {
  auto last = static_cast<float>(numSteps);
  float lowest = range.min, step = (range.max - range.min) / last;
  float factor = step > 0 ? 1 / step : 0;
  double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    // NaN becomes 0.
    float steps = std::min(last, std::max(0.0F, (values[i] - lowest) * factor));
    // Floats this large are whole numbers, and std::round would be a call.
    float stored = (steps + 0x1p23F) - 0x1p23F;
    sum += gradient[i] * (stored * step + lowest - values[i]);
  }
  return sum;
}

/// One op of a layer, with its bias.
struct Site {
  void observe(Tap tap, ArrayRef<float> values) {
    if (tap == Tap::Input) {
      input = values;
    } else if (tap == Tap::InputGradient) {
      compareForms(values);
    } else if (tap == Tap::Exact) {
      errors = values;
    } else if (tap == Tap::WeightsRounded) {
      weightErrors = values;
      for (size_t i = 0; i < values.size(); ++i)
        weightErrors[i] -= errors[i];
    } else if (tap == Tap::Rounded) {
      for (size_t i = 0; i < values.size(); ++i) {
        own.signal += double{errors[i]} * errors[i];
        errors[i] = values[i] - errors[i];
        own.noise += double{errors[i]} * errors[i];
      }
    } else {
      auto project = [&](ArrayRef<float> error) {
        return std::inner_product(error.begin(), error.end(), values.begin(),
                                  0.0);
      };
      projected = project(errors);
      ofWeights = project(weightErrors);
    }
  }

  void compareForms(ArrayRef<float> gradient) {
    qnn::RealRange held = getHeldRange(*words);
    ofTwoBytes = projectRounding(input, gradient.data(), held, 2 * INT16_MAX);
    ofWords = projectRounding(input, gradient.data(), held, 2 * words->max);
    ofRows = 0;
    for (size_t first = 0; rowLength > 0 && first < input.size();
         first += rowLength) {
      ArrayRef<float> row = ArrayRef(input).slice(first, rowLength);
      MinMax ends;
      ends.update(row.data(), static_cast<int64_t>(row.size()));
      ofRows +=
          projectRounding(row, &gradient[first], ends.getRange(), UINT8_MAX);
    }
  }

  void finishRun() {
    noise += projected * projected;
    rowNoise += std::pow(ofWeights + ofRows, 2);
    twoByteNoise += std::pow(ofWeights + ofTwoBytes, 2);
    // The weights gain about as much as the input, whose range is doubled.
    if (words)
      wordNoise += std::pow(
          ofWeights * 2 * UINT8_MAX / static_cast<double>(words->max) + ofWords,
          2);
  }

  /// No gradient passes a decision, such as a choice from a codebook. That
  /// flips as often as the error's amplitude says.
  LayerNoise getNoise(size_t runs) const {
    if (!(noise > 0 && std::isfinite(noise))) {
      double flips = std::sqrt(std::min(own.getRatio(), 1.0));
      return {{flips, flips, flips, flips}};
    }
    // The estimates scatter, but a finer form makes no more noise.
    double perRow = rowLength > 0 ? std::min(noise, rowNoise) : noise;
    double twoBytes = words ? std::min(perRow, twoByteNoise) : noise;
    // Both operands of a product get a few more bits.
    if (isProduct)
      twoBytes = noise / kProductGain;
    auto count = static_cast<double>(runs);
    return {{noise / count, perRow / count, twoBytes / count,
             (words ? std::min(perRow, wordNoise) : noise) / count}};
  }

  static constexpr double kProductGain = 64;

  size_t layer;
  bool isProduct;
  /// If each row could have its own scale.
  size_t rowLength = 0;
  /// If it can have a finer input form.
  std::optional<qnn::QuantParams> words = std::nullopt;
  std::vector<float> input = {}, errors = {}, weightErrors = {};
  NoiseMeter own = {};
  /// In this run, what reaches the outputs: of the whole error, of the
  /// weights', and of the input's in each form.
  double projected = 0, ofWeights = 0, ofRows = 0, ofTwoBytes = 0, ofWords = 0;
  double noise = 0, rowNoise = 0, twoByteNoise = 0, wordNoise = 0;
};

class GradientProbe {
public:
  /// `model` has static shapes, and becomes the probe.
  explicit GradientProbe(ModuleOp model)
      : model(model), b(model.getContext()) {}

  LogicalResult build(ArrayRef<Layer> layers, ArrayRef<LayerCosts> costs,
                      const SensitivityJob &job) {
    func::FuncOp entry = getEntry(model);
    IRMapping toTwin;
    OwningOpRef<ModuleOp> twin = cast<ModuleOp>(model->clone(toTwin));
    auto integers = quantizeBeside(getEntry(*twin).front());
    if (failed(integers))
      return failure();
    auto findIntegers = [&](Value value) {
      return integers->lookup(toTwin.lookup(value));
    };

    llvm::StringMap<size_t> positions;
    for (auto [position, layer] : llvm::enumerate(layers))
      positions[layer.name] = position;
    SmallVector<std::pair<Operation *, size_t>> ops;
    for (Operation &op : entry.front())
      if (isa<qnn::ContractionOpInterface, qnn::GatherOp>(op))
        if (Value output = qnn::findLayerOutput(&op))
          if (auto found = positions.find(qnn::getTensorName(output));
              found != positions.end())
            ops.emplace_back(&op, found->second);

    for (auto [op, layer] : ops) {
      auto gather = dyn_cast<qnn::GatherOp>(op);
      bool isProduct = isa<qnn::MatMulOp>(op);
      std::optional<qnn::QuantParams> words;
      if (costs[layer].size() > 1 && !isProduct)
        words = chooseWordInput(cast<qnn::ContractionOpInterface>(op));
      Value input = words ? copyInput(op) : nullptr;
      auto [exact, rounded] =
          gather ? roundEmbedding(gather) : roundLayer(op, findIntegers);
      if (!rounded)
        continue;
      // Differentiation replaces layers, but not this.
      Value result = copyInPlace(exact);
      observe(result, sites.size(), Tap::Exact);
      if (input)
        observe(roundWeightsAlone(op, rounded), sites.size(),
                Tap::WeightsRounded);
      observe(rounded, sites.size(), Tap::Rounded);
      wanted.push_back({result, sites.size(), Tap::Gradient});
      Site &site = sites.emplace_back(Site{layer, isProduct});
      if (!input)
        continue;
      observe(input, sites.size() - 1, Tap::Input);
      wanted.push_back({input, sites.size() - 1, Tap::InputGradient});
      site.words = words;
      if (costs[layer].count(Precision::PerRow))
        site.rowLength = qnn::getTensorType(input).getShape().back();
    }
    return observeGradients(job.outputPowers);
  }

  std::vector<Site> sites;
  /// The size of the random signs, for each input that the probe has added.
  std::vector<float> seedSizes;

private:
  /// The float result and the rounded one, with the builder after both.
  using Results = std::pair<Value, Value>;

  struct WantedGradient {
    Value at;
    size_t site;
    Tap tap;
  };

  /// Gives `layer` a copy of its input, whose gradient is the layer's alone.
  Value copyInput(Operation *layer) {
    Value padded = layer->getOperand(0);
    Operation *reader = qnn::skipPad(padded) != padded && padded.hasOneUse()
                            ? padded.getDefiningOp()
                            : layer;
    Value input = reader->getOperand(0);
    b.setInsertionPoint(reader);
    Value copy = buildCopy(input);
    reader->setOperand(0, copy);
    return copy;
  }

  /// Repeats a float layer with the weights and the bias that gave `rounded`.
  Value roundWeightsAlone(Operation *layer, Value rounded) {
    auto toReal = [&](Value stored) {
      return qnn::convertElements(b, layer->getLoc(), stored, b.getF32Type());
    };
    Operation *product = rounded.getDefiningOp()->getOperand(0).getDefiningOp();
    auto add = dyn_cast<qnn::AddOp>(product);
    if (add)
      product = add.getLhs().getDefiningOp();
    SmallVector<Value> operands = {layer->getOperand(0),
                                   toReal(product->getOperand(1))};
    Operation *copy = b.clone(*layer);
    copy->setOperands(operands);
    copy->setDiscardableAttrs(b.getDictionaryAttr({}));
    Value sum = copy->getResult(0);
    return add ? qnn::AddOp::create(b, layer->getLoc(), sum.getType(), sum,
                                    toReal(add.getRhs()))
               : sum;
  }

  Results roundEmbedding(qnn::GatherOp gather) {
    if (!isEmbedding(gather))
      return {};
    b.setInsertionPointAfter(gather);
    auto copy = cast<qnn::GatherOp>(b.clone(*gather));
    Value rounded = copyInPlace(copy);
    quantizeEmbedding(copy);
    return {gather, rounded};
  }

  /// Repeats the twin's integer ops, on the float model's operands.
  Results roundLayer(Operation *op, function_ref<Value(Value)> findIntegers) {
    Value exact = op->getResult(0);
    qnn::AddOp add = qnn::findBiasAdd(cast<qnn::ContractionOpInterface>(op));
    Value sum = findIntegers(exact);
    if (!sum)
      return {};
    Operation *product = sum.getDefiningOp();
    if (Value biased = add ? findIntegers(add) : nullptr;
        biased && biased.getDefiningOp()->getOperand(0) == sum) {
      exact = add;
      sum = biased;
    } else if (isa<qnn::AddOp>(product)) {
      product = product->getOperand(0).getDefiningOp();
    }

    b.setInsertionPointAfterValue(exact);
    IRMapping mapping;
    for (auto [real, stored] :
         llvm::zip(op->getOperands(), product->getOperands())) {
      if (qnn::getConstant(stored))
        b.clone(*stored.getDefiningOp(), mapping);
      else
        mapping.map(stored, qnn::convertElements(b, op->getLoc(), real,
                                                 getElementTypeOrSelf(stored)));
    }
    b.clone(*product, mapping);
    if (Operation *bias = sum.getDefiningOp(); bias != product) {
      b.clone(*bias->getOperand(1).getDefiningOp(), mapping);
      b.clone(*bias, mapping);
    }
    return {exact, qnn::convertElements(b, op->getLoc(), mapping.lookup(sum),
                                        b.getF32Type())};
  }

  /// A reshape would not do, as the next one would be built around it.
  Value buildCopy(Value value) {
    return qnn::CastOp::create(b, value.getLoc(), value.getType(), value);
  }

  Value copyInPlace(Value value) {
    Value copy = buildCopy(value);
    value.replaceAllUsesExcept(copy, copy.getDefiningOp());
    return copy;
  }

  void observe(Value value, size_t site, Tap tap) {
    qnn::ObserveOp::create(b, value.getLoc(), value,
                           site * kNumTaps + llvm::to_underlying(tap));
  }

  LogicalResult observeGradients(ArrayRef<double> powers) {
    func::FuncOp entry = getEntry(model);
    Operation *end = entry.front().getTerminator();
    SmallVector<Value> seeds(end->getNumOperands());
    for (auto [output, seed, power] :
         llvm::zip(end->getOpOperands(), seeds, powers)) {
      std::optional<float> size = prepareForSeed(output, power);
      if (!size)
        continue;
      seed = train::appendArgument(entry, qnn::getTensorType(output.get()),
                                   "seed/" + Twine(seedSizes.size()));
      seedSizes.push_back(*size);
    }
    entry.setType(
        b.getFunctionType(entry.getArgumentTypes(), end->getOperandTypes()));
    auto values = llvm::map_to_vector(wanted, std::mem_fn(&WantedGradient::at));
    auto gradients =
        buildGradients(entry, seeds, values, WithoutRule::WarnAndStop);
    if (failed(gradients))
      return failure();
    for (auto [one, gradient] : llvm::zip(wanted, *gradients)) {
      // A gradient is observed at once, so that its memory serves again.
      Operation *source = gradient.getDefiningOp();
      if (source)
        b.setInsertionPointAfter(source);
      else
        b.setInsertionPoint(end);
      observe(gradient, one.site, one.tap);
    }
    return success();
  }

  ModuleOp model;
  OpBuilder b;
  std::vector<WantedGradient> wanted;
};

/// An even spread over the batches of the commonest shapes.
llvm::Expected<std::vector<Batch>>
pickBatches(ArrayRef<const SampleStore *> stores, size_t count) {
  size_t total = 0;
  for (const SampleStore *store : stores)
    total += store->size();
  std::vector<Batch> batches;
  for (const SampleStore *store : stores) {
    for (const std::vector<size_t> &group : store->selectTelling(
             llvm::divideCeil(count * store->size(), total), 1)) {
      for (size_t position : group) {
        llvm::Expected<Batch> batch = store->get(position);
        if (!batch)
          return batch.takeError();
        if (batches.empty() || haveSameShapes(batch->inputs, batches[0].inputs))
          batches.push_back(std::move(*batch));
      }
    }
  }
  return batches;
}

void drawSigns(Tensor &seed, float size, std::mt19937 &random) {
  auto *values = reinterpret_cast<float *>(seed.bytes.data());
  std::generate_n(values, seed.getNumElements(),
                  [&] { return random() & 1 ? size : -size; });
}

} // namespace

std::optional<float> prepareForSeed(OpOperand &output, double power) {
  if (auto cast = output.get().getDefiningOp<qnn::CastOp>();
      cast && qnn::isFloatTensor(cast.getInput()))
    output.set(cast.getInput());
  RankedTensorType type = qnn::getTensorType(output.get());
  double energy = power * static_cast<double>(type.getNumElements());
  if (!qnn::isFloatTensor(output.get()) || !(energy > 0))
    return std::nullopt;
  return static_cast<float>(1 / std::sqrt(energy));
}

FailureOr<std::vector<LayerNoise>>
estimateSensitivity(ModuleOp model, ArrayRef<Layer> layers,
                    ArrayRef<LayerCosts> costs, const SensitivityJob &job) {
  // Sixteen give each estimate to about 1.5 dB.
  size_t leastRuns =
      qnn::Recipe::ofModel(getEntry(model)).effort == qnn::Effort::Thorough
          ? 48
          : 16;
  MLIRContext *context = model.getContext();
  ScopedDiagnosticHandler quiet(context, dropWarning);
  ProgressBar progress("ranking layers");
  progress.update(0, leastRuns);
  std::vector<Batch> batches;
  if (failed(check(context,
                   pickBatches(job.samples, leastRuns).moveInto(batches))))
    return failure();
  // Each batch would need a probe of its own.
  if (qnn::hasFoundSizes(getEntry(model).front()))
    batches.resize(1);
  OwningOpRef<ModuleOp> probed = specializeFor(model, batches[0].inputs);
  if (!probed)
    return failure();
  GradientProbe probe(*probed);
  if (failed(probe.build(layers, costs, job)))
    return failure();
  std::vector<TensorSpec> inputs = getInputSpecs(getEntry(*probed));
  std::unique_ptr<Executable> code = Executable::compile(
      *probed, inputs, {Target::OneDnn, "", Purpose::Trial});
  if (!code)
    return failure();

  std::vector<Tensor> seedsAndOutputs;
  for (const TensorSpec &spec : llvm::concat<const TensorSpec>(
           ArrayRef(inputs).take_back(probe.seedSizes.size()),
           code->getOutputSpecs()))
    seedsAndOutputs.emplace_back(spec.type, spec.shape);
  auto observe = [&](int64_t index, const float *data, int64_t count) {
    probe.sites[index / kNumTaps].observe(static_cast<Tap>(index % kNumTaps),
                                          {data, data + count});
  };
  std::mt19937 random;
  size_t runs = std::max(leastRuns, batches.size());
  for (size_t run = 0; run < runs; ++run) {
    for (auto [seed, size] : llvm::zip(seedsAndOutputs, probe.seedSizes))
      drawSigns(seed, size, random);
    std::vector<const void *> buffers;
    for (const Tensor &tensor : llvm::concat<const Tensor>(
             batches[run % batches.size()].inputs, seedsAndOutputs))
      buffers.push_back(tensor.bytes.data());
    if ((job.poll && failed(check(context, job.poll()))) ||
        failed(check(context, code->run(buffers, observe))))
      return failure();
    llvm::for_each(probe.sites, std::mem_fn(&Site::finishRun));
    progress.update(static_cast<int64_t>(run) + 1, runs);
  }

  // The silent batches were not run, and count as free of noise.
  const SampleStore &main = *job.samples.front();
  double share = static_cast<double>(std::max<size_t>(main.countTelling(), 1)) /
                 static_cast<double>(main.size());
  std::vector<LayerNoise> noise(layers.size());
  for (const Site &site : probe.sites)
    for (auto [total, own] : llvm::zip(noise[site.layer].belowFloat,
                                       site.getNoise(runs).belowFloat))
      total += own * share;
  return noise;
}

} // namespace qopt
