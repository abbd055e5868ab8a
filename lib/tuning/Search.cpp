#include "lib/tuning/Search.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Location.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir;

namespace qopt {

bool Goal::isMetBy(const Figures &figures) const {
  // A score that sits on the bound must not fail on its last bit.
  constexpr double kTolerance = 1e-12;
  return (!minSqnrDb || figures.getWorstSqnrDb() >= *minSqnrDb) &&
         (!minScore || figures.score.value_or(-INFINITY) >=
                           *minScore - kTolerance * std::abs(*minScore));
}

namespace {
class Searcher {
public:
  Searcher(MLIRContext *context, const SearchProblem &problem, Journal &journal)
      : context(context), problem(problem), journal(journal) {}

  /// Stages round a little differently from the whole model, which therefore
  /// has the last word. If it differs, the search goes on from what it said.
  FailureOr<SearchResult> run() {
    result.numResumed = static_cast<int>(journal.trials.size());
    while (true) {
      explore();
      if (hasFailed)
        return failure();
      result.choice = findBest();
      Journal::Trial &best = journal.trials[result.choice];
      result.isMet = problem.goal.isMetBy(best.figures);
      if (best.isConfirmed)
        return result;
      bool wasMet = result.isMet;
      if (!record(result.choice, problem.tryWhole(result.choice), true))
        return failure();
      if (!wasMet && !problem.goal.isMetBy(best.figures))
        return result;
    }
  }

private:
  void explore() {
    if (meets({}) || problem.costs.size() < 2 || !measureErrors())
      return;
    auto ranked = llvm::to_vector(llvm::seq(problem.costs.size()));
    llvm::stable_sort(ranked, [&](size_t a, size_t b) {
      return journal.errors[a] / problem.costs[a] >
             journal.errors[b] / problem.costs[b];
    });
    auto keepable = llvm::filter_to_vector(
        ranked, [&](size_t layer) { return !problem.dependents.count(layer); });
    if (keepable.empty())
      return;
    size_t quietest = *llvm::min_element(keepable, [&](size_t a, size_t b) {
      return journal.errors[a] < journal.errors[b];
    });
    if (!moveHead(ranked, keepable.back()))
      moveHead(ranked, quietest);
  }

  /// Finds the shortest head of `ranked`, without `kept`, that meets the goal.
  bool moveHead(SmallVector<size_t> ranked, size_t kept) {
    llvm::erase(ranked, kept);
    auto takeFirst = [&](size_t count) {
      return Choice(ranked.begin(), ranked.begin() + count);
    };
    size_t tooFew = 0, enough = 1, most = ranked.size();
    while (!meets(takeFirst(enough))) {
      if (enough == most)
        return false;
      tooFew = std::exchange(enough, std::min(2 * enough, most));
    }
    while (enough - tooFew > 1) {
      size_t middle = (tooFew + enough) / 2;
      (meets(takeFirst(middle)) ? enough : tooFew) = middle;
    }

    // The last layer may have done so much that others are not needed.
    Choice choice = takeFirst(enough);
    ranked.truncate(enough);
    llvm::stable_sort(ranked, [&](size_t a, size_t b) {
      return problem.costs[a] > problem.costs[b];
    });
    for (size_t layer : ranked) {
      choice.erase(layer);
      if (!meets(choice))
        choice.insert(layer);
    }
    return true;
  }

  bool mayGoOn() {
    result.wasCutShort |=
        result.numTrials >= problem.maxTrials ||
        (problem.deadline &&
         std::chrono::steady_clock::now() > *problem.deadline);
    return !hasFailed && !result.wasCutShort;
  }

  /// In parts, so that an interruption loses little.
  bool measureErrors() {
    constexpr size_t kPart = 16;
    while (journal.errors.size() < problem.costs.size() && mayGoOn()) {
      size_t first = journal.errors.size();
      FailureOr<std::vector<double>> errors = problem.measureErrors(
          first, std::min(kPart, problem.costs.size() - first));
      hasFailed = failed(errors);
      if (hasFailed)
        return false;
      llvm::append_range(journal.errors, *errors);
      save();
    }
    return journal.errors.size() >= problem.costs.size();
  }

  /// False too for a choice that there is no budget to try.
  bool meets(const Choice &choice) {
    if (!journal.trials.count(choice)) {
      if (!choice.empty() && !mayGoOn())
        return false;
      ++result.numTrials;
      if (!record(choice, problem.tryInStages(choice), /*isConfirmed=*/false))
        return false;
    }
    return problem.goal.isMetBy(journal.trials[choice].figures);
  }

  bool record(const Choice &choice, FailureOr<Figures> figures,
              bool isConfirmed) {
    hasFailed = failed(figures);
    if (!hasFailed) {
      journal.trials[choice] = {*figures, isConfirmed};
      save();
    }
    return !hasFailed;
  }

  void save() {
    if (llvm::Error error = journal.save()) {
      emitError(UnknownLoc::get(context), toString(std::move(error)));
      hasFailed = true;
    }
  }

  Choice findBest() const {
    auto rank = [&](const auto &entry) {
      const Figures &figures = entry.second.figures;
      double cost = 0;
      for (size_t layer : entry.first)
        cost += problem.costs[layer];
      if (problem.goal.isMetBy(figures))
        return std::tuple(true, -cost, 0.0);
      double score = std::min(figures.score.value_or(0),
                              problem.goal.minScore.value_or(-INFINITY));
      return std::tuple(false, score, figures.getWorstSqnrDb());
    };
    return llvm::max_element(
               journal.trials,
               [&](const auto &a, const auto &b) { return rank(a) < rank(b); })
        ->first;
  }

  MLIRContext *context;
  const SearchProblem &problem;
  Journal &journal;
  SearchResult result;
  bool hasFailed = false;
};
} // namespace

FailureOr<SearchResult> search(MLIRContext *context,
                               const SearchProblem &problem, Journal &journal) {
  for (const auto &[choice, trial] : journal.trials)
    if (!choice.empty() && *choice.rbegin() >= problem.costs.size())
      return emitError(UnknownLoc::get(context))
             << "journal '" << journal.path
             << "' has layers that the model does not; remove it";
  return Searcher(context, problem, journal).run();
}

} // namespace qopt
