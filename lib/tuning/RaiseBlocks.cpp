#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Recipe.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Blocks.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Plan.h"

#include <numeric>

using namespace mlir;

namespace qopt {

std::string getLayerName(Operation *reader) {
  Value output = qnn::findLayerOutput(reader);
  return output ? qnn::getTensorName(output).str() : "";
}

static void setBlockKey(Operation *op, StringRef key, int64_t value) {
  Builder b(op->getContext());
  qnn::addRecipeKeys(op->getResult(0),
                     b.getNamedAttr(key, b.getI64IntegerAttr(value)));
}

static bool getsBlocksByDefault(Operation *op, bool isLanguageModel) {
  // A shorter row is hardly more than one block.
  constexpr int64_t kFewestColumns = 64;
  if (!isa<qnn::DenseOp, qnn::GatherOp>(op))
    return false;
  qnn::Recipe own = qnn::Recipe::of(op->getResult(0)),
              all = qnn::Recipe::ofModel(op);
  bool isAsked =
      isLanguageModel
          ? own.scheme != qnn::Scheme::Mxnet && own.weightBits % 4 == 0
          : own.scheme == qnn::Scheme::Affine &&
                (own.weightBits == 4 ||
                 (all.weightBits == 4 && own.weightBits == 8));
  // These keys are about the other form.
  return isAsked && !own.blockSize && own.activationBits == 8 &&
         own.granularity == qnn::Granularity::Channel && !own.inputForm &&
         !own.sliceStep && own.mode == qnn::Mode::Smart && !own.integerOnly &&
         canHaveBlocks(op) &&
         qnn::getTensorType(op->getOperand(isa<qnn::DenseOp>(op)))
                 .getDimSize(1) >= kFewestColumns;
}

void chooseBlockLayers(ModuleOp model, bool isLanguageModel) {
  constexpr int64_t kUsualSize = 32;
  Block &body = getEntry(model).front();
  // A recurrent layer is int8 only together with the dense layer before it.
  bool isRecurrent = !body.getOps<qnn::RecurrentOp>().empty();
  for (Operation &op : body)
    if (!isRecurrent && getsBlocksByDefault(&op, isLanguageModel))
      setBlockKey(&op, "block_size", kUsualSize);
  if (!isLanguageModel || findBlockLayers(body).empty())
    return;
  for (auto layer : body.getOps<qnn::ContractionOpInterface>())
    if (qnn::Recipe own = qnn::Recipe::of(layer.getResult());
        !asksForBlocks(layer) && !own.fallback && !own.inputForm)
      setFallback(layer, "a language model's activations have no fixed range");
}

double getDefaultDivergence(ModuleOp model) {
  return isCoarse(model) ? 0.2 : 0.01;
}

namespace {
constexpr int kFloatBits = 32;

/// One layer gets more bits. The gain and the cost are shares of the model's
/// noise and of its size.
struct BlockStep {
  size_t layer;
  int bits;
  double gain, cost;
};

class BlockSearch {
public:
  BlockSearch(ModuleOp model, const GoalContext &context,
              const std::optional<Vocabulary> &vocabulary)
      : model(model), context(context), vocabulary(vocabulary),
        layers(findBlockLayers(getEntry(model).front())) {}

  FailureOr<BlockOutcome> run() {
    // Raising a layer is a bargain if it removes this many times its share.
    constexpr double kBargain = 2;
    bool hasFewBits = llvm::any_of(
        layers, [](const BlockLayer &layer) { return layer.rule.bits < 8; });
    if (hasFewBits && failed(listSteps()))
      return failure();
    while (taken < steps.size() && steps[taken].bits == 8 &&
           steps[taken].gain >= kBargain * steps[taken].cost)
      takeStep();
    SearchResult &result = outcome.summary.result;
    while (true) {
      FailureOr<Figures> figures = measure();
      if (failed(figures))
        return failure();
      result.points.push_back({0, *figures, taken, false});
      result.isMet = context.goal.isMetBy(*figures);
      result.wasCutShort =
          ++result.numTrials >= context.maxTrials ||
          (context.deadline &&
           std::chrono::steady_clock::now() > *context.deadline);
      if (context.goal.isAssuredBy(*figures)) {
        result.wasCutShort = false;
        break;
      }
      if (steps.empty() && failed(listSteps()))
        return failure();
      // At least one layer keeps its blocks.
      if (result.wasCutShort || taken + 1 >= steps.size())
        break;
      double allowed = noiseLeft / findExcess(*figures);
      do
        takeStep();
      while (taken + 1 < steps.size() && noiseLeft > allowed);
    }
    result.points.back().isChosen = true;
    outcome.summary.goal = context.goal;
    outcome.summary.numCompilations = result.numTrials + !steps.empty();
    return outcome;
  }

private:
  /// The noise, over what the goal allows.
  double findExcess(const Figures &figures) const {
    // So that the next trial is likely the last.
    constexpr double kMargin = 1.05;
    const Goal &goal = context.goal;
    double excess = 1;
    if (goal.maxDivergence && figures.tokens)
      excess = figures.tokens->assuredDivergence / *goal.maxDivergence;
    if (goal.minSqnrDb)
      excess = std::max(
          excess, std::pow(10, (*goal.minSqnrDb - figures.assuredDb) / 10));
    if (goal.minScore && figures.score < goal.minScore)
      excess = std::max(excess, 2.0);
    return excess * kMargin;
  }

  LogicalResult listSteps() {
    // What the rounding of the input leaves of 4 bits' noise.
    constexpr double kLeftAtEightBits = 0.01;
    auto noise =
        estimateBlockNoise(model, layers, context.sensitivity, vocabulary);
    if (failed(noise))
      return failure();
    qnn::releaseUnusedBlobs(model);
    double total = std::accumulate(noise->begin(), noise->end(), 0.0), bits = 0;
    for (const BlockLayer &layer : layers)
      bits += static_cast<double>(layer.weights.size() * layer.rule.bits);
    noiseLeft = 0;
    for (auto [position, layer, own] : llvm::enumerate(layers, *noise)) {
      double perBit = static_cast<double>(layer.weights.size()) / bits;
      // Where no gradient arrives, the noise is taken to go by size.
      double share = own > 0 ? own / total : perBit * layer.rule.bits;
      noiseLeft += share;
      outcome.summary.noisiest.emplace_back(getName(layer), share);
      if (layer.rule.bits < 8) {
        steps.push_back({position, 8, share * (1 - kLeftAtEightBits),
                         perBit * (8 - layer.rule.bits)});
        share *= kLeftAtEightBits;
      }
      steps.push_back({position, kFloatBits, share, perBit * (kFloatBits - 8)});
    }
    llvm::stable_sort(steps, [](const BlockStep &a, const BlockStep &b) {
      return a.gain / a.cost > b.gain / b.cost;
    });
    llvm::stable_sort(
        outcome.summary.noisiest,
        [](const auto &a, const auto &b) { return a.second > b.second; });
    return success();
  }

  static std::string getName(const BlockLayer &layer) {
    return getTableKey(getLayerName(layer.readers.back()));
  }

  void takeStep() {
    constexpr StringLiteral kReason = "the accuracy goal needs it";
    const BlockStep &step = steps[taken++];
    noiseLeft -= step.gain;
    for (Operation *reader : layers[step.layer].readers) {
      std::string name = getTableKey(getLayerName(reader));
      if (step.bits == kFloatBits) {
        reader->removeDiscardableAttr(qnn::kBlocksAttr);
        setFallback(reader, kReason);
        outcome.raised.push_back(
            {name, kReason.str(), 0,
             step.gain / static_cast<double>(layers[step.layer].readers.size()),
             Precision::Float});
        llvm::erase(outcome.widened, name);
      } else {
        setBlockKey(reader, "weight_bits", step.bits);
        outcome.widened.push_back(name);
      }
    }
  }

  FailureOr<Figures> measure() {
    ScopedDiagnosticHandler quiet(model.getContext(), dropWarning);
    OwningOpRef<ModuleOp> trial = model.clone();
    FailureOr<Figures> figures;
    if (succeeded(runPasses(*trial, [](OpPassManager &pm) {
          pm.addPass(createQuantizeBlocksPass());
        })))
      figures = context.measure(*trial);
    trial = nullptr;
    qnn::releaseUnusedBlobs(model);
    return figures;
  }

  ModuleOp model;
  const GoalContext &context;
  std::optional<Vocabulary> vocabulary;
  std::vector<BlockLayer> layers;
  /// The best first.
  std::vector<BlockStep> steps;
  size_t taken = 0;
  double noiseLeft = 1;
  BlockOutcome outcome = {};
};
} // namespace

FailureOr<BlockOutcome>
raiseBlockLayers(ModuleOp model, const GoalContext &context,
                 const std::optional<Vocabulary> &vocabulary) {
  return BlockSearch(model, context, vocabulary).run();
}

} // namespace qopt
