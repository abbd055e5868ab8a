#include "lib/driver/MeetGoal.h"

#include "dialects/qnn/Recipe.h"
#include "lib/driver/Command.h"
#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

/// A float layer also costs conversions and fusion, whatever its size.
static std::vector<double> estimateCosts(ArrayRef<Layer> layers) {
  constexpr double kOverhead = 0.25;
  double total = 1;
  for (const Layer &layer : layers)
    total += layer.multiplyAdds;
  std::vector<double> costs;
  for (const Layer &layer : layers)
    costs.push_back(layer.multiplyAdds / total +
                    kOverhead / static_cast<double>(layers.size()));
  return costs;
}

static SearchProblem describeGoal(const GoalContext &context) {
  const Settings &settings = context.settings;
  SearchProblem problem;
  problem.goal.minSqnrDb = settings.minSqnr;
  if (settings.maxDrop)
    problem.goal.minScore = Goal::findMinScore(
        context.judge.floatFigures.score.value_or(0), *settings.maxDrop);
  problem.maxTrials = settings.maxTrials;
  if (settings.maxTime)
    problem.deadline =
        context.start + std::chrono::duration_cast<std::chrono::milliseconds>(
                            std::chrono::duration<double>(*settings.maxTime));
  return problem;
}

FailureOr<Report::Tuning> meetGoal(Evaluator &evaluator,
                                   const GoalContext &context) {
  ModuleOp model = evaluator.getModel();
  FailureOr<std::vector<Layer>> found = findLayers(model, context.calibration);
  if (failed(found))
    return failure();
  std::vector<Layer> layers = std::move(*found);
  // Integer-only arithmetic has no float to fall back to.
  bool isIntegerOnly = qnn::Recipe::ofModel(getEntry(model)).integerOnly;
  llvm::erase_if(layers, [&](const Layer &layer) {
    return isIntegerOnly || !layer.floatReason.empty();
  });
  FailureOr<Selection> selection = evaluator.selectAffordable(
      context.calibration, static_cast<double>(layers.size()));
  if (failed(selection))
    return failure();

  auto toVariant = [&](const Choice &choice) {
    std::vector<const Layer *> moved;
    for (size_t position : choice)
      moved.push_back(&layers[position]);
    return roundAllBut(moved, context.round);
  };
  SearchProblem problem = describeGoal(context);
  problem.costs = estimateCosts(layers);
  for (auto [position, layer] : llvm::enumerate(layers))
    if (!isa<qnn::ContractionOpInterface>(layer.ops.front()))
      problem.dependents.insert(position);
  problem.measureErrors = [&](size_t first, size_t count) {
    return measureSensitivity(evaluator, ArrayRef(layers).slice(first, count),
                              context.round, context.calibration, *selection);
  };
  problem.tryInStages = [&](const Choice &choice) {
    return context.judge.measureInStages(evaluator, toVariant(choice));
  };
  problem.tryWhole = [&](const Choice &choice) {
    FailureOr<Figures> figures;
    (void)evaluator.withCopy(toVariant(choice), [&](ModuleOp copy) {
      return LogicalResult(figures = context.judge.measure(copy));
    });
    return figures;
  };

  Journal journal;
  if (failed(check(model.getContext(),
                   Journal::open(context.settings.journal, context.fingerprint)
                       .moveInto(journal))))
    return failure();
  int64_t compiledBefore = evaluator.getNumCompilations();
  FailureOr<SearchResult> result = search(model.getContext(), problem, journal);
  if (failed(result))
    return failure();
  Report::Tuning tuning{problem.goal,
                        *result,
                        {},
                        evaluator.getNumCompilations() - compiledBefore};
  for (size_t position : result->choice) {
    setFallback(layers[position]);
    tuning.movedLayers.push_back(getTableKey(layers[position].name));
  }
  return tuning;
}

} // namespace qopt
