// A trial builds and runs a whole model, so the layers' estimated errors steer
// the search, and trials only correct it.

#include "lib/tuning/Search.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Location.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir;

namespace qopt {

bool Goal::isMetBy(const Figures &figures) const {
  // A score that sits on the bound must not fail on its last bit.
  constexpr double kTolerance = 1e-12;
  return (!minSqnrDb || figures.judgedDb >= *minSqnrDb) &&
         (!maxDivergence ||
          (figures.tokens && figures.tokens->divergence <= *maxDivergence)) &&
         (!minScore || figures.score.value_or(-INFINITY) >=
                           *minScore - kTolerance * std::abs(*minScore));
}

bool Goal::isAssuredBy(const Figures &figures) const {
  return isMetBy(figures) && (!minSqnrDb || figures.assuredDb >= *minSqnrDb) &&
         (!maxDivergence ||
          figures.tokens->assuredDivergence <= *maxDivergence);
}

namespace {
/// One 8-bit layer seldom does better, so more is not worth any time.
constexpr double kAmpleDb = 40;

double toDb(double ratio) { return 10 * std::log10(ratio); }
double fromDb(double db) { return std::pow(10, db / 10); }

double sumOver(const LayerSet &choice, ArrayRef<double> values) {
  double sum = 0;
  for (size_t layer : choice)
    sum += values[layer];
  return sum;
}

double sumWithout(const LayerSet &choice, ArrayRef<double> values) {
  double sum = 0;
  for (auto [layer, value] : llvm::enumerate(values))
    sum += choice.count(layer) ? 0 : value;
  return sum;
}

SmallVector<size_t> rankByYield(ArrayRef<double> errors,
                                ArrayRef<double> costs) {
  auto ranked = llvm::to_vector(llvm::seq(costs.size()));
  llvm::stable_sort(ranked, [&](size_t a, size_t b) {
    return errors[a] / costs[a] > errors[b] / costs[b];
  });
  return ranked;
}

/// What a gain is worth beyond its price. Under 0, it is no bargain: it must
/// halve the noise, and do so again for each 5% of the model.
double findSurplusDb(double gainDb, double share) {
  constexpr double kHalfDb = 3, kSharePerHalf = 0.05, kLargestShare = 0.25;
  return gainDb < kHalfDb || share > kLargestShare
             ? -INFINITY
             : gainDb - kHalfDb * share / kSharePerHalf;
}

/// By how much an output is above the worst one.
double getLeadDb(const Figures &figures, size_t output) {
  ArrayRef<double> all = figures.outputAssuredDb;
  double worstDb = all.empty() ? INFINITY : *llvm::min_element(all);
  return output < all.size() && std::isfinite(worstDb) ? all[output] - worstDb
                                                       : 0;
}

/// For each output, the noise that it can take before it is `slackDb` under
/// the present figure of the worst one.
std::vector<double> findRooms(const Figures &figures, double slackDb) {
  std::vector<double> rooms;
  for (size_t output :
       llvm::seq(std::max<size_t>(figures.outputAssuredDb.size(), 1)))
    rooms.push_back(fromDb(slackDb - figures.judgedDb) -
                    fromDb(-figures.judgedDb - getLeadDb(figures, output)));
  return rooms;
}

std::vector<double> discount(std::vector<double> rooms,
                             ArrayRef<double> trusts) {
  for (auto [room, trust] : llvm::zip(rooms, trusts))
    room *= trust;
  return rooms;
}

/// Only the second assures the goal.
struct Heads {
  Choice tooFew, enough;
};

class Searcher {
public:
  Searcher(MLIRContext *context, const SearchProblem &problem, Journal &journal)
      : context(context), problem(problem), journal(journal) {}

  FailureOr<SearchResult> run() {
    result.numResumed = static_cast<int>(journal.trials.size());
    if (!assures({}) && !hasFailed)
      repair();
    if (hasFailed)
      return failure();
    result.choice = findBest();
    result.isMet = problem.goal.isMetBy(journal.trials.at(result.choice));
    if (result.isMet && problem.mayRaise && !problem.shares.empty())
      takeBargains();
    if (problem.offerWeights && !hasFailed)
      shrinkWeights();
    if (hasFailed)
      return failure();
    listPoints();
    return result;
  }

private:
  void listPoints() {
    for (const auto &[choice, figures] : journal.trials) {
      bool isChosen = choice == result.choice;
      result.points.push_back(
          {sumCosts(choice, problem.costs),
           isChosen && !result.int8Weights.empty()
               ? journal.weightTrials.at({choice, result.int8Weights})
               : figures,
           choice.size(), isChosen});
    }
    llvm::stable_sort(result.points, [](const auto &a, const auto &b) {
      return a.cost < b.cost;
    });
  }

  void repair() {
    if (problem.costs.size() < 2 ||
        (!problem.mayRaise && problem.goal.isMetBy(journal.trials.at({}))) ||
        !estimateErrors() || !problem.mayRaise)
      return;
    std::vector<double> errors = listNoise({}, journal.errors);
    auto floatCosts =
        llvm::map_to_vector(problem.costs, [](const LayerCosts &costs) {
          return costs.at(Precision::Float);
        });
    auto keepable = llvm::filter_to_vector(
        rankByYield(errors, floatCosts),
        [&](size_t layer) { return !problem.dependents.count(layer); });
    if (keepable.empty())
      return;
    // One layer stays: the dearest for its noise, or else the quietest other.
    // The estimates miss a decision that flips, but none follows the last
    // layer.
    size_t last = *llvm::max_element(keepable);
    SmallVector<size_t> stayers = {keepable.pop_back_val()};
    llvm::stable_sort(
        keepable, [&](size_t a, size_t b) { return errors[a] < errors[b]; });
    llvm::append_range(stayers, ArrayRef(keepable).take_front(1));
    if (!llvm::is_contained(stayers, last))
      stayers.push_back(last);
    for (size_t kept : stayers)
      if (std::optional<Heads> heads = findHeads(kept))
        return putBack(*heads);
  }

  /// By how much a trial passes, if noise alone decides that.
  std::optional<double> getSlackDb(const Choice &choice) const {
    const Goal &goal = problem.goal;
    auto trial = journal.trials.find(choice);
    if (!goal.minSqnrDb || goal.minScore || trial == journal.trials.end() ||
        !std::isfinite(trial->second.assuredDb))
      return std::nullopt;
    return trial->second.assuredDb - *goal.minSqnrDb;
  }

  /// The estimated noise at which the goal should just hold: in line with the
  /// two trials, or in proportion to the first if the second is null.
  std::optional<double> predictLimit(const Choice &tooFew,
                                     const Choice *enough) const {
    std::optional<double> below = getSlackDb(tooFew);
    std::optional<double> above = enough ? getSlackDb(*enough) : std::nullopt;
    if (!below)
      return std::nullopt;
    double from = sumNoise(tooFew, journal.errors);
    if (!above)
      return from * fromDb(*below);
    double to = sumNoise(*enough, journal.errors);
    return from * std::pow(to / from, *below / (*below - *above));
  }

  /// Heads of the ranked moves, without those of `kept`, of nearly the same
  /// cost.
  std::optional<Heads> findHeads(size_t kept) {
    constexpr double kCloseEnough = 0.9;
    std::vector<Move> ranked = rankMoves(journal.errors, problem.costs);
    llvm::erase_if(ranked,
                   [&](const Move &move) { return move.layer == kept; });
    auto head = [&](size_t count) {
      return applyMoves(ArrayRef(ranked).take_front(count));
    };
    // The bounds ensure progress, however wrong the estimates are.
    auto guess = [&](std::optional<double> limit, size_t least, size_t most) {
      while (least < most && sumNoise(head(least), journal.errors) > *limit)
        ++least;
      return least;
    };
    size_t tooFew = 0, enough = 0;
    for (size_t step = 1;; step *= 2) {
      enough = std::min(tooFew + step, ranked.size());
      if (auto limit = predictLimit(head(tooFew), nullptr))
        enough = guess(limit, enough, ranked.size());
      if (assures(head(enough)))
        break;
      if (enough == ranked.size())
        return std::nullopt;
      tooFew = enough;
    }
    while (sumCosts(head(tooFew + 1), problem.costs) <
           kCloseEnough * sumCosts(head(enough), problem.costs) -
               problem.negligibleCost) {
      Choice passed = head(enough);
      size_t middle = (tooFew + enough) / 2;
      size_t inset = std::max<size_t>(1, (enough - tooFew) / 8);
      if (auto limit = predictLimit(head(tooFew), &passed))
        middle = guess(limit, tooFew + inset, enough - inset);
      (assures(head(middle)) ? enough : tooFew) = middle;
    }
    return Heads{head(tooFew), head(enough)};
  }

  /// The estimates, with those of the layers between the heads raised to the
  /// noise that they were seen to remove.
  std::vector<LayerNoise> correctErrors(const Heads &heads) const {
    std::vector<LayerNoise> errors = journal.errors;
    auto before = journal.trials.find(heads.tooFew);
    if (before == journal.trials.end())
      return errors;
    double removed = fromDb(-before->second.assuredDb) -
                     fromDb(-journal.trials.at(heads.enough).assuredDb);
    // Any one of them may have done it all.
    for (auto [layer, precision] : heads.enough) {
      if (getPrecision(heads.tooFew, layer) == precision)
        continue;
      double least = errors[layer].at(precision) + removed;
      for (double &level : MutableArrayRef(errors[layer].belowFloat)
                               .take_front(llvm::to_underlying(precision)))
        level = std::max(level, least);
    }
    return errors;
  }

  /// Takes `error` from the room of every output that `layer` reaches, if it
  /// fits them all.
  bool takeRoom(std::vector<double> &rooms, size_t layer, double error) const {
    auto reached =
        llvm::filter_to_vector(llvm::seq(rooms.size()), [&](size_t output) {
          return problem.reaches.empty() ||
                 rooms.size() != problem.reaches[layer].size() ||
                 problem.reaches[layer][output];
        });
    if (!llvm::all_of(reached,
                      [&](size_t output) { return error <= rooms[output]; }))
      return false;
    for (size_t output : reached)
      rooms[output] -= error;
    return true;
  }

  SmallVector<size_t> listDearestFirst(const Choice &choice) const {
    SmallVector<size_t> layers(llvm::make_first_range(choice));
    llvm::stable_sort(layers, [&](size_t a, size_t b) {
      return problem.costs[a].at(choice.at(a)) >
             problem.costs[b].at(choice.at(b));
    });
    return layers;
  }

  /// Gives each layer in turn the lowest precision that there is room for.
  Choice lower(Choice choice, ArrayRef<LayerNoise> errors,
               std::vector<double> rooms) const {
    for (size_t layer : listDearestFirst(choice)) {
      Precision &now = choice.at(layer);
      auto fits = [&](Precision to) {
        double added = errors[layer].at(to) - errors[layer].at(now);
        return to < now && takeRoom(rooms, layer, std::max(added, 0.0));
      };
      if (fits(Precision::Int8)) {
        choice.erase(layer);
        continue;
      }
      for (Precision to : llvm::make_first_range(problem.costs[layer]))
        if (fits(to))
          now = to;
    }
    return choice;
  }

  /// After a trial whose worst output fell short by `missDb`, the estimates
  /// count for less at each output that did.
  static void distrust(std::vector<double> &trusts, const Figures &figures,
                       double missDb) {
    for (auto [output, trust] : llvm::enumerate(trusts))
      if (!(missDb > 0) || getLeadDb(figures, output) < missDb)
        trust /= 3;
  }

  /// The last layer may have done so much that others are not needed. And the
  /// ranking is by the noise at all outputs, while only the worst one counts.
  void putBack(const Heads &heads) {
    // It goes on for longer while the model has half the noise that it may.
    constexpr int kUsualTrials = 3, kMostTrials = 6;
    constexpr double kLittleSlackDb = 0.5, kMuchSlackDb = 3;
    Choice choice = heads.enough;
    if (!getSlackDb(choice)) {
      for (size_t layer : listDearestFirst(heads.enough)) {
        choice.erase(layer);
        if (!assures(choice))
          choice[layer] = heads.enough.at(layer);
      }
      return;
    }
    std::vector<LayerNoise> errors = correctErrors(heads);
    std::vector<double> trusts(findRooms(journal.trials.at(choice), 0).size(),
                               1);
    for (int trial = 0; trial < kMostTrials; ++trial) {
      double slackDb = getSlackDb(choice).value_or(0);
      if (trial > 0 &&
          slackDb < (trial < kUsualTrials ? kLittleSlackDb : kMuchSlackDb))
        return;
      Choice fewer = lower(
          choice, errors,
          discount(findRooms(journal.trials.at(choice), slackDb), trusts));
      if (sumCosts(fewer, problem.costs) >
          sumCosts(choice, problem.costs) - problem.negligibleCost)
        return;
      if (assures(fewer)) {
        choice = fewer;
        for (double &trust : trusts)
          trust = std::min(2 * trust, 1.0);
      } else if (journal.trials.count(fewer)) {
        distrust(trusts, journal.trials.at(fewer),
                 -getSlackDb(fewer).value_or(0));
      }
    }
  }

  /// The few further layers whose noise most exceeds their price, if any does.
  LayerSet findBargains(ArrayRef<double> errors, double nowDb) const {
    constexpr size_t kFew = 4;
    LayerSet best, more, all = findFloatLayers(result.choice);
    double noise = sumWithout(all, errors), bestSurplusDb = 0;
    for (size_t layer : rankByYield(errors, problem.shares)) {
      if (!all.insert(layer).second)
        continue;
      more.insert(layer);
      if (more.size() > kFew || !leavesLayer(all))
        break;
      double gainDb = toDb(noise / sumWithout(all, errors));
      if (double surplusDb =
              findSurplusDb(gainDb, sumOver(more, problem.shares));
          surplusDb > bestSurplusDb) {
        bestSurplusDb = surplusDb;
        best = more;
      }
      if (nowDb + gainDb >= kAmpleDb)
        break;
    }
    return best;
  }

  bool leavesLayer(const LayerSet &choice) const {
    return llvm::any_of(llvm::seq(problem.costs.size()), [&](size_t layer) {
      return !choice.count(layer) && !problem.dependents.count(layer);
    });
  }

  void takeBargains() {
    double nowDb = journal.trials.at(result.choice).judgedDb;
    if (nowDb >= kAmpleDb || problem.costs.size() < 2)
      return;
    // Estimates take time, so a model that needed none gets them only if the
    // guesses show a bargain, or leave most of the noise unexplained.
    if (result.choice.empty() && findBargains(problem.guesses, nowDb).empty() &&
        fromDb(-nowDb) < 2 * sumWithout({}, problem.guesses))
      return;
    if (!estimateErrors())
      return;
    Choice all = result.choice;
    LayerSet bargains = findBargains(listNoise(all, journal.errors), nowDb);
    for (size_t layer : bargains)
      all[layer] = Precision::Float;
    if (bargains.empty() || !assures(all) ||
        !(findSurplusDb(journal.trials.at(all).judgedDb - nowDb,
                        sumOver(bargains, problem.shares)) > 0))
      return;
    result.choice = all;
    result.bargains = bargains;
  }

  /// What it is worth to store so many weights in a byte each, not in four.
  double findMostLossDb(double numWeights) const {
    constexpr double kSharePerDb = 0.05;
    double saved = 3 * numWeights;
    // Bargains have paid for their accuracy with speed.
    return std::min(saved / (problem.numWeights + saved) / kSharePerDb,
                    result.bargains.empty() ? 2.0 : 1.0);
  }

  /// Stores the raised layers' weights in 8 bits, as far as that costs no
  /// speed and little accuracy.
  void shrinkWeights() {
    constexpr int kMostTrials = 2;
    const Figures &exact = journal.trials.at(result.choice);
    if (!problem.goal.isAssuredBy(exact) || journal.errors.empty())
      return;
    std::vector<double> errors(problem.costs.size()), sizes(errors.size(), 1);
    LayerSet offered;
    for (size_t layer : findFloatLayers(result.choice)) {
      if (std::optional<WeightOffer> offer = problem.offerWeights(layer)) {
        errors[layer] =
            journal.errors[layer].at(Precision::Int8) * offer->noiseShare;
        sizes[layer] = offer->numWeights;
        offered.insert(layer);
      }
    }
    auto quietestFirst = llvm::filter_to_vector(
        llvm::reverse(rankByYield(errors, sizes)),
        [&](size_t layer) { return offered.count(layer); });

    double leastDb = std::min(
        exact.judgedDb - findMostLossDb(sumOver(offered, sizes)), kAmpleDb);
    double slackDb = std::min(exact.judgedDb - leastDb,
                              getSlackDb(result.choice).value_or(INFINITY));
    std::vector<double> rooms = findRooms(exact, slackDb);
    // The estimates may be off by a factor of two.
    std::vector<double> trusts(rooms.size(), 0.5);
    for (int trial = 0; trial < kMostTrials; ++trial) {
      SearchResult smaller = result;
      std::vector<double> left = discount(rooms, trusts);
      for (size_t layer : quietestFirst)
        if (takeRoom(left, layer, errors[layer]))
          smaller.int8Weights.insert(layer);
      const Figures *figures =
          smaller.int8Weights.empty()
              ? nullptr
              : lookUpOrTry(journal.weightTrials,
                            std::pair(smaller.choice, smaller.int8Weights),
                            [&] { return problem.tryResult(smaller); });
      if (!figures)
        return;
      if (problem.goal.isAssuredBy(*figures) && figures->judgedDb >= leastDb) {
        result.int8Weights = smaller.int8Weights;
        return;
      }
      distrust(trusts, *figures, /*missDb=*/INFINITY);
    }
  }

  bool mayGoOn() {
    result.wasCutShort |=
        result.numTrials >= problem.maxTrials ||
        (problem.deadline &&
         std::chrono::steady_clock::now() > *problem.deadline);
    return !hasFailed && !result.wasCutShort;
  }

  bool estimateErrors() {
    if (!journal.errors.empty())
      return true;
    if (!mayGoOn())
      return false;
    FailureOr<std::vector<LayerNoise>> errors = problem.estimateErrors();
    hasFailed = failed(errors);
    if (hasFailed)
      return false;
    journal.errors = std::move(*errors);
    return save();
  }

  /// Null if the trial fails, or there is no budget for it. The first one runs
  /// in any case.
  template <typename Key>
  const Figures *lookUpOrTry(std::map<Key, Figures> &trials, const Key &key,
                             function_ref<FailureOr<Figures>()> measure) {
    if (!trials.count(key)) {
      if (journal.trials.count({}) && !mayGoOn())
        return nullptr;
      ++result.numTrials;
      FailureOr<Figures> figures = measure();
      hasFailed = failed(figures);
      if (hasFailed)
        return nullptr;
      trials[key] = *figures;
      save();
    }
    return &trials.at(key);
  }

  /// False too for a choice that there is no budget to try.
  bool assures(const Choice &choice) {
    const Figures *figures = lookUpOrTry(
        journal.trials, choice, [&] { return problem.tryChoice(choice); });
    return figures && problem.goal.isAssuredBy(*figures);
  }

  bool save() {
    if (llvm::Error error = journal.save()) {
      emitError(UnknownLoc::get(context), toString(std::move(error)));
      hasFailed = true;
    }
    return !hasFailed;
  }

  Choice findBest() const {
    auto rank = [&](const auto &entry) {
      const Figures &figures = entry.second;
      if (problem.goal.isAssuredBy(figures))
        return std::tuple(true, -sumCosts(entry.first, problem.costs), 0.0);
      double score = std::min(figures.score.value_or(0),
                              problem.goal.minScore.value_or(-INFINITY));
      return std::tuple(false, score, figures.judgedDb);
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
  size_t numLayers = problem.costs.size();
  auto isOffered = [&](const Choice::value_type &raised) {
    return raised.first < numLayers &&
           problem.costs[raised.first].count(raised.second);
  };
  if ((!journal.errors.empty() && journal.errors.size() != numLayers) ||
      !llvm::all_of(journal.trials, [&](const auto &trial) {
        return llvm::all_of(trial.first, isOffered);
      }))
    return emitError(UnknownLoc::get(context))
           << "journal '" << journal.path
           << "' has layers that the model does not; remove it";
  return Searcher(context, problem, journal).run();
}

} // namespace qopt
