#include "lib/driver/Finetune.h"

#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Recipe.h"
#include "lib/driver/Command.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"
#include "passes/train/Passes.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace qopt {

/// The layers that no other comes before, or none after.
static SmallVector<qnn::ContractionOpInterface> findOuterLayers(Block &body) {
  DenseSet<Operation *> followLayer, precedeLayer;
  for (Operation &op : body)
    if (isa<qnn::ContractionOpInterface>(op) || followLayer.contains(&op))
      followLayer.insert_range(op.getUsers());
  for (Operation &op : llvm::reverse(body))
    if (llvm::any_of(op.getUsers(), [&](Operation *user) {
          return isa<qnn::ContractionOpInterface>(user) ||
                 precedeLayer.contains(user);
        }))
      precedeLayer.insert(&op);
  return llvm::filter_to_vector(
      body.getOps<qnn::ContractionOpInterface>(), [&](Operation *layer) {
        return !followLayer.contains(layer) || !precedeLayer.contains(layer);
      });
}

bool widenOuterActivations(ModuleOp model) {
  constexpr StringLiteral kKey = "activation_bits";
  constexpr int kBits = 8;
  Builder b(model.getContext());
  bool changed = false;
  for (auto layer : findOuterLayers(getEntry(model).front())) {
    // The rounding may come before the ops that keep a scale.
    for (Value value = layer.getInput();
         !qnn::hasOwnKey(value, kKey) &&
         qnn::Recipe::of(value).activationBits < kBits;) {
      qnn::addRecipeKeys(value,
                         b.getNamedAttr(kKey, b.getI64IntegerAttr(kBits)));
      changed = true;
      Operation *op = value.getDefiningOp();
      if (op &&
          qnn::getQuantizationRule(op) == qnn::QuantizationRule::KeepsScale)
        value = op->getOperand(0);
    }
  }
  return changed;
}

std::string formatFinetuningFlags(const Settings &settings) {
  return llvm::formatv("--finetune {0} --finetune-steps {1} --seed {2}{3}{4}",
                       settings.finetune == Finetuning::Ste   ? "ste"
                       : settings.finetune == Finetuning::Lsq ? "lsq"
                                                              : "tqt",
                       settings.finetuneSteps, settings.seed,
                       settings.powerOfTwo ? " --power-of-two" : "",
                       settings.freezeActivations ? " --freeze-activations"
                                                  : "");
}

static InsertFakeQuantPassOptions describeSimulation(const Settings &settings) {
  InsertFakeQuantPassOptions options;
  options.method = settings.finetune.value_or(options.method);
  options.powerOfTwo = settings.powerOfTwo;
  options.freezeActivations = settings.freezeActivations;
  options.smoothed = true;
  return options;
}

/// So that the report names every float layer.
static void explainFloatLayers(ModuleOp model) {
  for (auto layer : getEntry(model).getOps<qnn::ContractionOpInterface>())
    if (!qnn::isQuantized(layer.getResult().getType()) &&
        !layer->hasAttr(qnn::kFloatReasonAttr))
      layer->setAttr(
          qnn::kFloatReasonAttr,
          StringAttr::get(model.getContext(),
                          "its trained scales have no integer form"));
}

static bool isNoWorse(const Figures &trained, const Figures &start) {
  return trained.score >= start.score &&
         llvm::all_of(llvm::zip(trained.sqnrDb, start.sqnrDb), [](auto pair) {
           return std::get<0>(pair) >= std::get<1>(pair);
         });
}

FailureOr<Report::Finetuned> finetune(ModuleOp model,
                                      const FinetuningContext &context) {
  const Settings &settings = context.settings;
  PipelineBuilder freeze = [&](OpPassManager &pm) {
    pm.addPass(createFreezeFakeQuantPass());
    buildScaleChanges(pm);
    if (context.forOnnx)
      buildQdqPipeline(pm);
  };
  OwningOpRef<ModuleOp> trained = model.clone();
  if (failed(runPasses(*trained, [&](OpPassManager &pm) {
        pm.addPass(createInsertFakeQuantPass(describeSimulation(settings)));
      })))
    return failure();
  // Only the simulation has scales that are powers of two.
  OwningOpRef<ModuleOp> start =
      (settings.powerOfTwo ? *trained : model).clone();
  FailureOr<Figures> before, after;
  FailureOr<TrainingResult> training;
  if (failed(runPasses(*start, settings.powerOfTwo ? freeze : context.round)) ||
      failed(before = context.judge.measure(*start)) ||
      failed(training = trainBlocks(*trained, model, context.job)) ||
      failed(runPasses(*trained, freeze)) ||
      failed(after = context.judge.measure(*trained)))
    return failure();

  Report::Finetuned finetuned{*training, before->getWorstSqnrDb(),
                              after->getWorstSqnrDb(),
                              isNoWorse(*after, *before)};
  model.getBodyRegion().takeBody(
      (finetuned.isKept ? trained : start)->getBodyRegion());
  explainFloatLayers(model);
  // This verifies it, and frees the weights of the others.
  if (failed(transform(model, [](OpPassManager &) {})))
    return failure();
  return finetuned;
}

} // namespace qopt
