// A layer's rounding error e reaches the outputs as J e. For random signs v,
// the mean of (v . J e)^2 is the power of that, and one backward pass gives
// v J for all layers at once. So the probe is the float model, with each layer
// computed in integers on the side, and with the gradient at each layer.

#include "lib/tuning/Sensitivity.h"

#include "dialects/qnn/Graph.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Figures.h"
#include "passes/quantize/Embedding.h"
#include "passes/quantize/Passes.h"
#include "passes/train/Expr.h"
#include "passes/train/Passes.h"

#include <random>

using namespace mlir;

namespace qopt {
namespace {

/// What the probe shows of one op, in this order.
enum class Tap : uint8_t { Exact, Rounded, Gradient };
constexpr int64_t kNumTaps = 3;

/// One op of a layer, with its bias.
struct Site {
  void observe(Tap tap, ArrayRef<float> values) {
    if (tap == Tap::Exact) {
      errors = values;
    } else if (tap == Tap::Rounded) {
      for (size_t i = 0; i < values.size(); ++i) {
        own.signal += double{errors[i]} * errors[i];
        errors[i] = values[i] - errors[i];
        own.noise += double{errors[i]} * errors[i];
      }
    } else {
      double sum = 0;
      for (size_t i = 0; i < values.size(); ++i)
        sum += double{values[i]} * errors[i];
      noise += sum * sum;
    }
  }

  /// No gradient passes a decision, such as a choice from a codebook. That
  /// flips as often as the error's amplitude says.
  double getNoise(size_t runs) const {
    return noise > 0 && std::isfinite(noise)
               ? noise / static_cast<double>(runs)
               : std::sqrt(std::min(own.getRatio(), 1.0));
  }

  size_t layer;
  std::vector<float> errors = {};
  NoiseMeter own = {};
  double noise = 0;
};

class GradientProbe {
public:
  /// `model` has static shapes, and becomes the probe.
  explicit GradientProbe(ModuleOp model)
      : model(model), b(model.getContext()) {}

  LogicalResult build(ArrayRef<Layer> layers, const SensitivityJob &job) {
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

    SmallVector<Value> results;
    for (auto [op, layer] : ops) {
      auto gather = dyn_cast<qnn::GatherOp>(op);
      auto [exact, rounded] =
          gather ? roundEmbedding(gather) : roundLayer(op, findIntegers);
      if (!rounded)
        continue;
      // Differentiation replaces layers, but not this.
      Value result = copyInPlace(exact);
      observe(result, sites.size(), Tap::Exact);
      observe(rounded, sites.size(), Tap::Rounded);
      results.push_back(result);
      sites.push_back({layer});
    }
    return observeGradients(results, job.outputPowers);
  }

  std::vector<Site> sites;
  /// The size of the random signs, for each input that the probe has added.
  std::vector<float> seedSizes;

private:
  /// The float result and the rounded one, with the builder after both.
  using Results = std::pair<Value, Value>;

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

  Value copyInPlace(Value value) {
    Value copy =
        qnn::ReshapeOp::create(b, value.getLoc(), value.getType(), value);
    value.replaceAllUsesExcept(copy, copy.getDefiningOp());
    return copy;
  }

  void observe(Value value, size_t site, Tap tap) {
    qnn::ObserveOp::create(b, value.getLoc(), value,
                           site * kNumTaps + llvm::to_underlying(tap));
  }

  LogicalResult observeGradients(ArrayRef<Value> results,
                                 ArrayRef<double> powers) {
    func::FuncOp entry = getEntry(model);
    Operation *end = entry.front().getTerminator();
    SmallVector<Value> seeds(end->getNumOperands());
    for (auto [output, seed, power] :
         llvm::zip(end->getOpOperands(), seeds, powers)) {
      if (auto cast = output.get().getDefiningOp<qnn::CastOp>();
          cast && qnn::isFloatTensor(cast.getInput()))
        output.set(cast.getInput());
      RankedTensorType type = qnn::getTensorType(output.get());
      double energy = power * static_cast<double>(type.getNumElements());
      if (!qnn::isFloatTensor(output.get()) || !(energy > 0))
        continue;
      seed =
          train::appendArgument(entry, type, "seed/" + Twine(seedSizes.size()));
      seedSizes.push_back(static_cast<float>(1 / std::sqrt(energy)));
    }
    entry.setType(
        b.getFunctionType(entry.getArgumentTypes(), end->getOperandTypes()));
    auto gradients =
        buildGradients(entry, seeds, results, WithoutRule::WarnAndStop);
    if (failed(gradients))
      return failure();
    for (auto [site, gradient] : llvm::enumerate(*gradients)) {
      // A gradient is observed at once, so that its memory serves again.
      Operation *source = gradient.getDefiningOp();
      if (source)
        b.setInsertionPointAfter(source);
      else
        b.setInsertionPoint(end);
      observe(gradient, site, Tap::Gradient);
    }
    return success();
  }

  ModuleOp model;
  OpBuilder b;
};

/// An even spread over the batches of the commonest shapes.
llvm::Expected<std::vector<Batch>>
pickBatches(ArrayRef<const SampleStore *> stores, size_t count) {
  size_t total = 0;
  for (const SampleStore *store : stores)
    total += store->size();
  std::vector<Batch> batches;
  for (const SampleStore *store : stores) {
    for (const std::vector<size_t> &group :
         store->select(llvm::divideCeil(count * store->size(), total), 1)) {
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

FailureOr<std::vector<double>> estimateSensitivity(ModuleOp model,
                                                   ArrayRef<Layer> layers,
                                                   const SensitivityJob &job) {
  // This many give each estimate to about 1.5 dB.
  constexpr size_t kRuns = 16;
  MLIRContext *context = model.getContext();
  ScopedDiagnosticHandler quiet(context, dropWarning);
  ProgressBar progress("ranking layers");
  progress.update(0, kRuns);
  std::vector<Batch> batches;
  if (failed(check(context, pickBatches(job.samples, kRuns).moveInto(batches))))
    return failure();
  OwningOpRef<ModuleOp> probed = specializeFor(model, batches[0].inputs);
  if (!probed)
    return failure();
  GradientProbe probe(*probed);
  if (failed(probe.build(layers, job)))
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
  size_t runs = std::max(kRuns, batches.size());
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
    progress.update(static_cast<int64_t>(run) + 1, runs);
  }

  std::vector<double> noise(layers.size());
  for (const Site &site : probe.sites)
    noise[site.layer] += site.getNoise(runs);
  return noise;
}

} // namespace qopt
