// How close a quantized model comes to the float one, and to the truth.

#ifndef QOPT_LIB_TUNING_FIGURES_H
#define QOPT_LIB_TUNING_FIGURES_H

#include "lib/data/Samples.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <functional>
#include <map>

namespace qopt {

/// For lists of tensors, or of their specs.
template <typename A, typename B>
bool haveSameShapes(const A &a, const B &b) {
  return llvm::equal(
      a, b, [](const auto &x, const auto &y) { return x.shape == y.shape; });
}

struct NoiseMeter {
  void add(const Tensor &expected, const Tensor &got);
  /// Noise over signal. NaN counts as infinite noise.
  double getRatio() const {
    return noise == 0 ? 0 : std::isnan(noise) ? INFINITY : noise / signal;
  }
  /// Infinite if the two agree exactly.
  double getSqnrDb() const { return -10 * std::log10(getRatio()); }

  double signal = 0, noise = 0;
};

/// For logits over a vocabulary. Each is a mean over the tokens.
struct TokenFigures {
  /// Kullback-Leibler, from the float model, in nats; and its 95% upper bound.
  double divergence, assuredDivergence;
  /// How often the float model's token wins.
  double agreement;
  /// Of the quantized and of the float model, if that predicts the next token.
  std::optional<std::pair<double, double>> perplexities;
};

struct Figures {
  double getWorstSqnrDb() const;

  /// Of each output.
  std::vector<double> sqnrDb;
  /// The same for the model as ONNX, if that was measured too.
  std::vector<double> exportedSqnrDb = {};
  /// The lowest `Assessment` of an output that a goal is about.
  double judgedDb = INFINITY, assuredDb = INFINITY;
  /// The assured figure of each output, before any margin that all share.
  std::vector<double> outputAssuredDb = {};
  /// The top-1 accuracy, or the user's metric.
  std::optional<double> score;
  /// How often the float model's class wins, if the first output has classes.
  std::optional<double> agreement;
  std::optional<TokenFigures> tokens = std::nullopt;
};

/// Takes the outputs of each batch, in the samples' order. More is better.
using Metric =
    std::function<llvm::Expected<double>(llvm::ArrayRef<std::vector<Tensor>>)>;

/// What a score comes from: labels in the samples' order, a metric, or neither.
struct Scorer {
  explicit operator bool() const { return labels || metric; }

  std::optional<std::vector<int64_t>> labels;
  Metric metric;
};

/// Gathers figures a batch at a time.
class Tally {
public:
  /// `isJudged` has an entry for each output, or none if they all are.
  explicit Tally(const Scorer &scorer, llvm::ArrayRef<bool> isJudged = {})
      : scorer(scorer), isJudged(isJudged) {}

  llvm::Error add(const Batch &batch, llvm::ArrayRef<Tensor> expected,
                  std::vector<Tensor> got);
  /// A batch that calibration has seen. It can lower the assured figure, by
  /// showing what too few others missed, and changes nothing else.
  void addSeen(const Batch &batch, llvm::ArrayRef<Tensor> expected,
               llvm::ArrayRef<Tensor> got);
  llvm::Expected<Figures> finish();
  /// Of each output, once there has been a batch.
  llvm::ArrayRef<NoiseMeter> getMeters() const { return meters; }

private:
  llvm::Error checkClasses(const Batch &batch, llvm::ArrayRef<int64_t> classes,
                           const Tensor &scores);

  const Scorer &scorer;
  llvm::ArrayRef<bool> isJudged;
  /// For each output: of all samples, and of each.
  std::vector<NoiseMeter> meters;
  std::vector<std::vector<NoiseMeter>> bySample, bySeenSample;
  int64_t numClassified = 0, numAgreeing = 0, numCorrect = 0;
  /// For a metric, by each batch's first sample.
  std::map<int64_t, std::vector<Tensor>> outputs;
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_FIGURES_H
