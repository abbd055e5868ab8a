#include "lib/tuning/Evaluator.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Scopes.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "lib/tuning/Layers.h"
#include "passes/Pipelines.h"

using namespace mlir;

namespace qopt {

void addOutputs(ModuleOp model, ArrayRef<Value> values) {
  func::FuncOp entry = getEntry(model);
  Operation *end = entry.front().getTerminator();
  OpBuilder b(end);
  for (Value value : values)
    end->insertOperands(
        end->getNumOperands(),
        qnn::convertElements(b, value.getLoc(), value, b.getF32Type()));
  entry.removeResAttrsAttr();
  entry.setType(
      b.getFunctionType(entry.getArgumentTypes(), end->getOperandTypes()));
}

Variant returning(std::vector<Value> values) {
  return [values = std::move(values)](ModuleOp copy, const IRMapping &mapping) {
    addOutputs(copy, llvm::map_to_vector(values, [&](Value value) {
                 return mapping.lookup(value);
               }));
    return success();
  };
}

LogicalResult runPasses(ModuleOp model, const PipelineBuilder &build) {
  PassManager pm(model.getContext());
  pm.enableVerifier(false);
  build(pm);
  return pm.run(model);
}

OwningOpRef<ModuleOp> Evaluator::makeCopy(const Variant &variant) const {
  IRMapping mapping;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(model->clone(mapping));
  return succeeded(variant(*copy, mapping)) ? std::move(copy) : nullptr;
}

LogicalResult dropWarning(Diagnostic &diagnostic) {
  return success(diagnostic.getSeverity() != DiagnosticSeverity::Error);
}

OwningOpRef<ModuleOp> specializeFor(ModuleOp model,
                                    const SampleStore &samples) {
  Batch batch;
  if (failed(check(model.getContext(),
                   samples.get(samples.select(1)[0][0]).moveInto(batch))))
    return nullptr;
  return specializeFor(model, batch.inputs);
}

LogicalResult Evaluator::withCopy(const Variant &variant,
                                  function_ref<LogicalResult(ModuleOp)> use) {
  ScopedDiagnosticHandler quiet(model.getContext(), dropWarning);
  StageCache::BlobScope scope(cache, model.getContext());
  OwningOpRef<ModuleOp> copy = makeCopy(variant);
  return copy ? use(*copy) : failure();
}

/// `settle` gives a new model for each of `copies`, or null.
static FailureOr<std::vector<StagedModel>>
stageAll(ArrayRef<OwningOpRef<ModuleOp>> copies, StageCache &cache,
         function_ref<OwningOpRef<ModuleOp>(ModuleOp)> settle) {
  std::vector<StagedModel> models;
  for (const OwningOpRef<ModuleOp> &copy : copies) {
    OwningOpRef<ModuleOp> own = settle(*copy);
    if (!own || failed(runPasses(*own, buildLoweringPreparation)))
      return failure();
    models.push_back(StagedModel::build(*own, cache));
  }
  return models;
}

LogicalResult
Evaluator::forEachBatch(StringRef task, ArrayRef<Variant> variants,
                        const SampleStore &samples, const Selection &selection,
                        function_ref<LogicalResult(const Visit &)> visit) {
  MLIRContext *context = model.getContext();
  ScopedDiagnosticHandler quiet(context, dropWarning);
  StageCache::BlobScope scope(cache, context);
  ProgressBar progress(task);
  int64_t done = 0, total = static_cast<int64_t>(countBatches(selection));
  progress.update(done, total);
  std::vector<OwningOpRef<ModuleOp>> copies;
  for (const Variant &variant : variants)
    if (!copies.emplace_back(makeCopy(variant)))
      return failure();

  FailureOr<std::vector<StagedModel>> models;
  std::optional<PathFinder> finder;
  if (qnn::hasControlFlow(getEntry(model).front()))
    finder.emplace(model);
  FailureOr<Path> path = Path();
  bool staysOpen = selection.size() > 1 || needsStages(model);
  auto prepareFor = [&](ArrayRef<Tensor> inputs) -> LogicalResult {
    Path last = *path;
    if (finder && failed(path = finder->find(inputs)))
      return failure();
    if (succeeded(models) && last == *path)
      return success();
    return models = stageAll(copies, cache, [&](ModuleOp copy) {
             if (!staysOpen)
               return specializeFor(copy, inputs);
             OwningOpRef<ModuleOp> own = copy.clone();
             if (finder)
               followPath(*own, *path, getEntry(model).getNumResults());
             return own;
           });
  };
  for (const std::vector<size_t> &group : selection) {
    for (size_t position : group) {
      Batch batch;
      if ((poll && failed(check(context, poll()))) ||
          failed(check(context, samples.get(position).moveInto(batch))))
        return failure();
      if (failed(prepareFor(batch.inputs)))
        return failure();
      std::vector<SharedTensor> inputs;
      for (Tensor &input : batch.inputs)
        inputs.push_back(std::make_shared<Tensor>(std::move(input)));
      batch.inputs.clear();
      if (failed(visit({*models, batch, inputs, position})))
        return failure();
      progress.update(++done, total);
    }
  }
  return success();
}

FailureOr<Selection> Evaluator::selectAffordable(const SampleStore &samples,
                                                 double runs) const {
  constexpr double kMultiplyAdds = 4e12, kPerElement = 64;
  constexpr double kFewest = 4, kMost = 48;
  constexpr size_t kShapes = 3;
  OwningOpRef<ModuleOp> fixed = specializeFor(model, samples);
  if (!fixed)
    return failure();
  double work = 1;
  fixed->walk([&](qnn::ContractionOpInterface layer) {
    work += countMultiplyAdds(layer) +
            kPerElement *
                static_cast<double>(
                    qnn::getTensorType(layer.getResult()).getNumElements());
  });
  return samples.selectTelling(
      static_cast<size_t>(std::clamp(
          kMultiplyAdds / (work * std::max(runs, 1.0)), kFewest, kMost)),
      kShapes);
}

} // namespace qopt
