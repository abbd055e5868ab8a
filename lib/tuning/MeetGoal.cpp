#include "lib/tuning/MeetGoal.h"

#include "dialects/qnn/Recipe.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Transform.h"
#include "lib/tuning/Costs.h"
#include "passes/quantize/PredictNoise.h"

#include <numeric>

using namespace mlir;

namespace qopt {

static constexpr StringLiteral kNeededReason = "the accuracy goal needs it";

bool isCoarse(ModuleOp model) {
  bool found = false;
  qnn::forEachValue(getEntry(model), [&](Value value) {
    qnn::Recipe recipe = qnn::Recipe::of(value);
    found |= recipe.integerOnly || recipe.weightBits < 8 ||
             recipe.activationBits < 8;
  });
  return found;
}

double getDefaultSqnrDb(ModuleOp model) {
  constexpr double kCoarseSqnrDb = 10;
  return isCoarse(model) ? kCoarseSqnrDb : kDefaultSqnrDb;
}

LogicalResult Trial::moveInto(ModuleOp target) {
  target.getBodyRegion().takeBody(model->getBodyRegion());
  for (const auto &[loc, text] : warnings)
    emitWarning(loc, text);
  // This verifies it, and frees the float weights.
  return transform(target, [](OpPassManager &) {});
}

/// Nothing for a layer of which calibration says too little.
static std::optional<double> predictLayerNoise(const Layer &layer) {
  std::optional<double> worst;
  for (Operation *op : layer.ops)
    if (auto contraction = dyn_cast<qnn::ContractionOpInterface>(op))
      worst = std::max(worst, predictNoise(contraction));
  return worst;
}

/// The largest among its slices. With no levels, it may all be the weights'.
static double predictWeightShare(const Layer &layer) {
  double worst = 0;
  for (Operation *op : layer.ops)
    worst = std::max(
        worst, predictWeightOnlyShare(cast<qnn::ContractionOpInterface>(op))
                   .value_or(1));
  return worst;
}

/// For each of `layers`, the outputs whose values depend on it.
static std::vector<llvm::SmallBitVector>
findReachedOutputs(ModuleOp model, ArrayRef<Layer> layers) {
  Block &body = getEntry(model).front();
  Operation *end = body.getTerminator();
  DenseMap<Value, llvm::SmallBitVector> reached;
  auto of = [&](Value value) -> llvm::SmallBitVector & {
    return reached.try_emplace(value, end->getNumOperands()).first->second;
  };
  for (OpOperand &output : end->getOpOperands())
    of(output.get()).set(output.getOperandNumber());
  for (Operation &op : llvm::reverse(body)) {
    if (isa<qnn::ShapeOfOp>(op))
      continue;
    llvm::SmallBitVector outputs(end->getNumOperands());
    for (Value result : op.getResults())
      outputs |= of(result);
    for (Value operand : op.getOperands())
      of(operand) |= outputs;
  }
  std::vector<llvm::SmallBitVector> reaches;
  for (const Layer &layer : layers)
    reaches.push_back(of(layer.output));
  return reaches;
}

/// Those that qopt has raised, and not the configuration, have a reason.
static std::vector<RaisedLayer> listRaised(ArrayRef<Layer> layers,
                                           ArrayRef<double> noiseShares) {
  std::vector<RaisedLayer> raised;
  double work = 0;
  for (const Layer &layer : layers)
    work += layer.multiplyAdds;
  for (auto [layer, noiseShare] : llvm::zip_longest(layers, noiseShares))
    if (auto reason = layer->ops.front()->getAttrOfType<StringAttr>(
            qnn::kFloatReasonAttr);
        reason && (qnn::Recipe::of(layer->output).fallback ||
                   getPrecision(*layer) != Precision::Float))
      raised.push_back({getTableKey(layer->name), reason.str(),
                        work > 0 ? layer->multiplyAdds / work : 0,
                        noiseShare.value_or(0), getPrecision(*layer),
                        hasInt8Weights(*layer)});
  return raised;
}

namespace {
class GoalSearch {
public:
  /// The search may raise the first `numOpen` of `all`.
  GoalSearch(ModuleOp model, const GoalContext &context, ArrayRef<Layer> all,
             size_t numOpen)
      : model(model), context(context), all(all),
        open(all.take_front(numOpen)) {}

  FailureOr<GoalOutcome> run() {
    Journal journal;
    if (failed(check(model.getContext(),
                     Journal::open(context.journal, context.fingerprint)
                         .moveInto(journal))))
      return failure();
    FailureOr<SearchResult> result =
        search(model.getContext(), describeProblem(), journal);
    if (failed(result))
      return failure();
    apply(*result, {});

    std::vector<double> shares = listNoise({}, journal.errors);
    if (open.size() == 1)
      shares = {1};
    double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    SearchSummary summary{context.goal, *result, numCompilations};
    for (auto [layer, share] : llvm::zip(open, shares)) {
      share = total > 0 ? share / total : 0;
      summary.noisiest.emplace_back(getTableKey(layer.name), share);
    }
    llvm::stable_sort(summary.noisiest, [](const auto &a, const auto &b) {
      return a.second > b.second;
    });
    // The reasons in a trial differ for bargains.
    if (std::tie(tried.choice, tried.bargains, tried.int8Weights) !=
        std::tie(result->choice, result->bargains, result->int8Weights))
      last.reset();
    return GoalOutcome{summary, listRaised(all, shares), std::move(last)};
  }

private:
  SearchProblem describeProblem() {
    // The model of the kernels is far less exact than this.
    constexpr double kNegligibleCost = 0.02;
    SearchProblem problem;
    problem.goal = context.goal;
    problem.mayRaise = !qnn::Recipe::ofModel(getEntry(model)).integerOnly;
    problem.maxTrials = context.maxTrials;
    problem.deadline = context.deadline;
    problem.reaches = findReachedOutputs(model, open);
    problem.costs = estimateCosts(all, open, context.forOnnx);
    // Training simulates no input forms.
    if (context.willTrain)
      for (LayerCosts &costs : problem.costs)
        costs.erase(costs.begin(), costs.find(Precision::Float));
    problem.negligibleCost = kNegligibleCost;
    describeLayers(problem);
    problem.estimateErrors = [this, costs = problem.costs] {
      discardLast();
      ++numCompilations;
      return estimateSensitivity(model, open, costs, context.sensitivity);
    };
    problem.tryChoice = [this](const Choice &choice) {
      SearchResult plain;
      plain.choice = choice;
      return build(plain);
    };
    problem.tryResult = [this](const SearchResult &whole) {
      return build(whole);
    };
    // Training keeps the weights of float layers exact.
    if (!context.willTrain)
      problem.offerWeights = [this](size_t position) {
        const Layer &layer = open[position];
        return mayGetInt8Weights(layer)
                   ? std::optional(WeightOffer{layer.numWeights,
                                               predictWeightShare(layer)})
                   : std::nullopt;
      };
    return problem;
  }

  void describeLayers(SearchProblem &problem) const {
    // A larger file counts for less than a slower model.
    constexpr double kSizeWeight = 0.25;
    // That of a layer with nothing unusual about it.
    constexpr double kUsualNoise = 1e-4;
    double work = 1;
    for (const Layer &layer : all) {
      work += layer.multiplyAdds;
      problem.numWeights += layer.numWeights;
    }
    // A saved configuration has had its bargains.
    bool seeksBargains =
        !context.willTrain &&
        llvm::none_of(all.drop_front(open.size()), [](const Layer &layer) {
          return layer.floatReason == kNeededReason ||
                 getPrecision(layer) != Precision::Float;
        });
    for (auto [position, layer] : llvm::enumerate(open)) {
      double share = layer.multiplyAdds / work;
      if (!isa<qnn::ContractionOpInterface>(layer.ops.front()))
        problem.dependents.insert(position);
      if (!seeksBargains)
        continue;
      problem.shares.push_back(share + kSizeWeight * layer.numWeights /
                                           problem.numWeights);
      problem.guesses.push_back(predictLayerNoise(layer).value_or(kUsualNoise));
    }
  }

  void apply(const SearchResult &chosen, const IRMapping &mapping) const {
    for (size_t position : chosen.int8Weights)
      setInt8Weights(open[position], mapping);
    for (auto [position, precision] : chosen.choice)
      raise(open[position], precision,
            chosen.bargains.count(position)
                ? "it makes much of the noise, and does little of the work"
                : StringRef(kNeededReason),
            mapping);
  }

  void discardLast() {
    last.reset();
    qnn::releaseUnusedBlobs(model);
  }

  FailureOr<Figures> build(const SearchResult &chosen) {
    discardLast();
    ++numCompilations;
    IRMapping mapping;
    Trial &trial = last.emplace(Trial{cast<ModuleOp>(model->clone(mapping))});
    tried = chosen;
    apply(chosen, mapping);
    ScopedDiagnosticHandler hold(model.getContext(), [&](Diagnostic &found) {
      if (found.getSeverity() == DiagnosticSeverity::Warning)
        trial.warnings.emplace_back(found.getLocation(), found.str());
      return dropWarning(found);
    });
    FailureOr<Figures> figures;
    if (succeeded(runPasses(*trial.model, context.round)) &&
        succeeded(figures = context.measure(*trial.model)))
      trial.figures = *figures;
    return figures;
  }

  ModuleOp model;
  const GoalContext &context;
  ArrayRef<Layer> all, open;
  std::optional<Trial> last;
  /// What `last` was built from.
  SearchResult tried;
  int64_t numCompilations = 0;
};
} // namespace

FailureOr<GoalOutcome> meetGoal(ModuleOp model, const GoalContext &context) {
  FailureOr<std::vector<Layer>> layers =
      findLayers(model, *context.sensitivity.samples.front());
  if (failed(layers))
    return failure();
  auto firstFloat = std::stable_partition(
      layers->begin(), layers->end(),
      [](const Layer &layer) { return layer.floatReason.empty(); });
  return GoalSearch(model, context, *layers, firstFloat - layers->begin())
      .run();
}

/// The input form with this name, or float if `layer` is not to have that.
static Precision findOffered(const Layer &layer, StringRef form, bool forOnnx) {
  for (Precision precision : findCheapForms(layer, forOnnx))
    if (getName(precision) == form)
      return precision;
  return Precision::Float;
}

FailureOr<std::vector<RaisedLayer>>
raiseUnchecked(ModuleOp model, const CalibrationTable &table, bool forOnnx) {
  constexpr StringLiteral kListedReason =
      "the goal needed it when the table was made";
  const std::optional<std::set<std::string>> &listed = table.floatLayers;
  if (qnn::Recipe::ofModel(getEntry(model)).integerOnly)
    return std::vector<RaisedLayer>();
  FailureOr<std::vector<Layer>> layers = findLayers(model, SampleStore());
  if (failed(layers))
    return failure();
  bool predicts = !listed || isCoarse(model);
  double mostNoise = std::pow(10, -getDefaultSqnrDb(model) / 10);
  for (const Layer &layer : *layers) {
    if (!layer.floatReason.empty())
      continue;
    std::string key = getTableKey(layer.name);
    if (table.int8WeightLayers.count(key) && mayGetInt8Weights(layer))
      setInt8Weights(layer);
    if (listed && listed->count(key))
      setFallback(layer, kListedReason);
    else if (auto form = table.inputForms.find(key);
             form != table.inputForms.end())
      raise(layer, findOffered(layer, form->second, forOnnx), kListedReason);
    else if (predicts && predictLayerNoise(layer) > mostNoise)
      setFallback(layer, "the table predicts more noise than the goal allows");
  }
  return listRaised(*layers, {});
}

} // namespace qopt
