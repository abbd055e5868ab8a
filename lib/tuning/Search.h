// Finds the cheapest precisions for its layers, so that a model meets a goal.

#ifndef QOPT_LIB_TUNING_SEARCH_H
#define QOPT_LIB_TUNING_SEARCH_H

#include "lib/tuning/Journal.h"

#include "mlir/IR/MLIRContext.h"
#include "llvm/ADT/SmallBitVector.h"

#include <chrono>

namespace qopt {

struct Goal {
  /// The least score that loses no more than `percent` of `floatScore`.
  static double findMinScore(double floatScore, double percent) {
    return floatScore - std::abs(floatScore) * percent / 100;
  }
  bool isMetBy(const Figures &figures) const;
  /// With the margin for other samples.
  bool isAssuredBy(const Figures &figures) const;

  std::optional<double> minSqnrDb, minScore;
  std::optional<double> maxDivergence = std::nullopt;
};

/// One model that the search measured.
struct SearchPoint {
  /// What it costs beyond int8.
  double cost;
  Figures figures;
  size_t numRaised;
  bool isChosen;
};

struct SearchResult {
  /// The cheapest that assures the goal, or else the most accurate.
  Choice choice;
  /// Its float layers that the goal does not need in float.
  LayerSet bargains;
  /// Its float layers that keep their weights in 8 bits.
  LayerSet int8Weights;
  bool isMet = false;
  /// A budget ended the search.
  bool wasCutShort = false;
  int numTrials = 0, numResumed = 0;
  /// Cheapest first.
  std::vector<SearchPoint> points;
};

/// What a float layer would save and cost by storing its weights in 8 bits.
struct WeightOffer {
  double numWeights;
  /// Of the noise that it makes as an int8 layer.
  double noiseShare;
};

struct SearchProblem {
  Goal goal;
  std::vector<LayerCosts> costs;
  /// A saving that is not worth a trial.
  double negligibleCost = 0;
  /// The layers that are int8 only while a layer after them is.
  LayerSet dependents;
  /// For each layer, the outputs that depend on it. If empty, all do on all.
  std::vector<llvm::SmallBitVector> reaches;
  /// Or else the goal is only checked, and the layers ranked if it is missed.
  bool mayRaise = true;
  /// To go beyond the goal where that is nearly free: the share of the model
  /// that each layer is, and a guess at its noise that costs no run.
  std::vector<double> shares, guesses;
  /// Of all layers.
  double numWeights = 1;
  /// Asked only about float layers. If it is null, all weights stay exact.
  std::function<std::optional<WeightOffer>(size_t)> offerWeights;
  /// Trials that the journal already has do not count.
  int maxTrials = 100;
  std::optional<std::chrono::steady_clock::time_point> deadline;

  /// These report their failures. The first gives `Journal::errors`.
  std::function<mlir::FailureOr<std::vector<LayerNoise>>()> estimateErrors;
  std::function<mlir::FailureOr<Figures>(const Choice &)> tryChoice;
  /// Tries a whole result, with its 8-bit weights.
  std::function<mlir::FailureOr<Figures>(const SearchResult &)> tryResult;
};

/// At least one layer that is no dependent stays in int8.
mlir::FailureOr<SearchResult> search(mlir::MLIRContext *context,
                                     const SearchProblem &problem,
                                     Journal &journal);

} // namespace qopt

#endif // QOPT_LIB_TUNING_SEARCH_H
