// Recognizes a language model, and compares its predictions token by token.

#ifndef QOPT_LIB_TUNING_VOCABULARY_H
#define QOPT_LIB_TUNING_VOCABULARY_H

#include "lib/tuning/Figures.h"

#include "mlir/IR/BuiltinOps.h"

namespace qopt {

/// Positions among a model's outputs and inputs.
struct Vocabulary {
  /// Of a float model in which a dense layer gives an output one score for each
  /// row of an embedding that an input indexes.
  static std::optional<Vocabulary> find(mlir::ModuleOp model);

  size_t logits, tokens;
  std::optional<size_t> mask;
};

class TokenTally {
public:
  explicit TokenTally(const std::optional<Vocabulary> &vocabulary)
      : vocabulary(vocabulary) {}

  /// Padding does not count.
  void add(const Batch &batch, llvm::ArrayRef<Tensor> expected,
           llvm::ArrayRef<Tensor> got);
  /// Nothing without a vocabulary, or without tokens.
  std::optional<TokenFigures> finish() const;

private:
  std::optional<Vocabulary> vocabulary;
  /// The sum of each sequence's divergences, and its number of tokens.
  std::vector<std::pair<double, double>> sequences;
  double numAgreeing = 0, numPredicted = 0, numWords = 0;
  /// Of the next tokens, in nats.
  double surprise = 0, floatSurprise = 0;
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_VOCABULARY_H
