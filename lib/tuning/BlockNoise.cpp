// As in Sensitivity.cpp, a layer's error is multiplied by the gradient from
// random signs. For logits, the signs r become s - p * sum(s), where p are the
// probabilities and s is sqrt(p) * r. Their covariance is then the Fisher
// matrix, and so the mean square of that product is twice the divergence.

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/FoundSizes.h"
#include "dialects/qnn/Graph.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Blocks.h"
#include "passes/train/Expr.h"
#include "passes/train/Passes.h"

#include <random>

using namespace mlir;

namespace qopt {
namespace {
/// One reader of a layer's weights. The probe shows its error, and later its
/// gradient.
struct BlockSite {
  size_t layer, rowLength;
  std::vector<float> errors = {};
};

/// Differentiation replaces other ops, but not this.
Value buildStableCopy(OpBuilder &b, Value value) {
  return qnn::CastOp::create(b, value.getLoc(), value.getType(), value);
}

Value weighSigns(OpBuilder &b, Value logits, Value signs) {
  Location loc = logits.getLoc();
  int64_t axis = qnn::getTensorType(logits).getRank() - 1;
  Value shares = qnn::create<qnn::SoftmaxOp>(b, loc, logits, axis);
  Value weighed = qnn::create<qnn::MulOp>(
      b, loc, qnn::create<qnn::SqrtOp>(b, loc, shares), signs);
  Value sum =
      qnn::create<qnn::ReduceSumOp>(b, loc, weighed, ArrayRef<int64_t>(axis));
  return buildStableCopy(
      b, qnn::create<qnn::SubOp>(b, loc, weighed,
                                 qnn::create<qnn::MulOp>(b, loc, shares, sum)));
}

/// Adds an input of signs for each output that counts.
SmallVector<Value> buildSeeds(func::FuncOp entry, ArrayRef<double> powers,
                              const std::optional<Vocabulary> &vocabulary) {
  Operation *end = entry.front().getTerminator();
  OpBuilder b(end);
  SmallVector<Value> seeds(end->getNumOperands());
  for (auto [output, seed, power] :
       llvm::zip(end->getOpOperands(), seeds, powers)) {
    std::optional<float> size = prepareForSeed(output, power);
    if (!size ||
        (vocabulary && vocabulary->logits != output.getOperandNumber()))
      continue;
    Value signs =
        train::appendArgument(entry, qnn::getTensorType(output.get()),
                              "seed/" + Twine(output.getOperandNumber()));
    seed = vocabulary ? weighSigns(b, output.get(), signs)
                      : qnn::create<qnn::MulOp>(
                            b, signs.getLoc(), signs,
                            qnn::createScalar(b, signs.getLoc(), *size));
  }
  entry.setType(
      b.getFunctionType(entry.getArgumentTypes(), end->getOperandTypes()));
  return seeds;
}

/// Observer `2 * i` gets the error of site `i`, and the next one its gradient.
FailureOr<std::vector<BlockSite>> buildBlockProbe(func::FuncOp entry,
                                                  ArrayRef<BlockLayer> layers,
                                                  ArrayRef<Value> seeds) {
  llvm::StringMap<size_t> positions;
  for (auto [position, layer] : llvm::enumerate(layers))
    for (Operation *reader : layer.readers)
      positions[getLayerName(reader)] = position;
  OpBuilder b(entry.getContext());
  std::vector<BlockSite> sites;
  SmallVector<Value> results;
  for (const BlockLayer &layer : findBlockLayers(entry.front())) {
    size_t position = positions.lookup(getLayerName(layer.readers.front()));
    for (auto [reader, rounded] :
         llvm::zip(layer.readers, layer.buildRounded())) {
      Value exact = reader->getResult(0);
      b.setInsertionPointAfterValue(rounded);
      Value copy = results.emplace_back(buildStableCopy(b, exact));
      exact.replaceAllUsesExcept(copy, copy.getDefiningOp());
      qnn::ObserveOp::create(
          b, copy.getLoc(),
          qnn::create<qnn::SubOp>(b, copy.getLoc(), rounded, copy),
          2 * sites.size());
      sites.push_back(
          {position,
           static_cast<size_t>(qnn::getTensorType(exact).getShape().back())});
    }
  }
  auto gradients =
      buildGradients(entry, seeds, results, WithoutRule::WarnAndStop);
  if (failed(gradients))
    return failure();
  for (auto [site, gradient] : llvm::enumerate(*gradients)) {
    if (Operation *source = gradient.getDefiningOp())
      b.setInsertionPointAfter(source);
    else
      b.setInsertionPoint(entry.front().getTerminator());
    qnn::ObserveOp::create(b, gradient.getLoc(), gradient, 2 * site + 1);
  }
  return sites;
}

/// Each row counts as a sample of its own, so few runs are needed.
double projectRows(const BlockSite &site, const float *gradient) {
  double noise = 0;
  for (size_t first = 0; first < site.errors.size(); first += site.rowLength) {
    double sum = 0;
    for (size_t i = first; i < first + site.rowLength; ++i)
      sum += double{gradient[i]} * site.errors[i];
    noise += std::isfinite(sum) ? sum * sum : 0;
  }
  return noise;
}
} // namespace

FailureOr<std::vector<double>>
estimateBlockNoise(ModuleOp model, ArrayRef<BlockLayer> layers,
                   const SensitivityJob &job,
                   const std::optional<Vocabulary> &vocabulary) {
  constexpr size_t kRuns = 8;
  MLIRContext *context = model.getContext();
  ScopedDiagnosticHandler quiet(context, dropWarning);
  ProgressBar progress("ranking layers");
  progress.update(0, kRuns);
  // Weights were fitted to the others, and make too little noise on those.
  const SampleStore &samples = *job.samples.back();
  bool hasOneShape = !qnn::hasFoundSizes(getEntry(model).front());
  std::vector<size_t> positions =
      samples.selectTelling(hasOneShape ? kRuns : 1, 1).front();
  Batch batch;
  if (failed(check(context, samples.get(positions[0]).moveInto(batch))))
    return failure();
  OwningOpRef<ModuleOp> probe = specializeFor(model, batch.inputs);
  if (!probe)
    return failure();
  func::FuncOp entry = getEntry(*probe);
  auto sites = buildBlockProbe(entry, layers,
                               buildSeeds(entry, job.outputPowers, vocabulary));
  if (failed(sites))
    return failure();

  entry->setAttr(qnn::kWeightsInPlaceAttr, UnitAttr::get(context));

  std::vector<double> noise(layers.size());
  auto observe = [&](int64_t index, const float *data, int64_t count) {
    BlockSite &site = (*sites)[index / 2];
    if (index % 2 == 0)
      site.errors.assign(data, data + count);
    else
      noise[site.layer] += projectRows(site, data);
  };
  Runner runner(*probe, {Target::OneDnn, "", Purpose::Trial}, observe);
  std::vector<TensorSpec> specs = getInputSpecs(entry);
  std::mt19937 random;
  for (size_t run = 0; run < kRuns; ++run) {
    if ((job.poll && failed(check(context, job.poll()))) ||
        failed(check(
            context,
            samples.get(positions[run % positions.size()]).moveInto(batch))))
      return failure();
    for (const TensorSpec &spec :
         ArrayRef(specs).drop_front(batch.inputs.size())) {
      Tensor &signs = batch.inputs.emplace_back(spec.type, spec.shape);
      std::generate_n(reinterpret_cast<float *>(signs.bytes.data()),
                      signs.getNumElements(),
                      [&] { return random() & 1 ? 1.0F : -1.0F; });
    }
    if (failed(runner.run(batch.inputs)))
      return failure();
    progress.update(static_cast<int64_t>(run) + 1, kRuns);
  }
  return noise;
}

} // namespace qopt
