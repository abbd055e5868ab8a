#include "lib/tuning/Vocabulary.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

/// Goes back past changes of type and shape, a bias, and a cap on the scores.
static Value skipAdjustments(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    bool hasConstant = isa<qnn::AddOp, qnn::MulOp, qnn::DivOp>(op) &&
                       llvm::any_of(op->getOperands(), qnn::getConstant);
    if (!hasConstant &&
        !isa<qnn::CastOp, qnn::ReshapeOp, qnn::DynamicReshapeOp, qnn::TanhOp>(
            op))
      break;
    value = op->getOperand(hasConstant && qnn::getConstant(op->getOperand(0)));
  }
  return value;
}

std::optional<Vocabulary> Vocabulary::find(ModuleOp model) {
  // One for each byte is the least that serves for text.
  constexpr int64_t kFewestWords = 256;
  func::FuncOp entry = getEntry(model);
  std::vector<std::string> names = getNames(getInputSpecs(entry));
  std::optional<size_t> mask;
  for (auto [index, name] : llvm::enumerate(names))
    if (name == "attention_mask")
      mask = index;
  for (auto gather : entry.getOps<qnn::GatherOp>()) {
    ArrayRef<int64_t> table = gather.getInput().getType().getShape();
    auto tokens = dyn_cast<BlockArgument>(skipAdjustments(gather.getIndices()));
    if (!tokens || gather.getAxis() != 0 || table.size() != 2 ||
        table[0] < kFewestWords || table[0] <= table[1])
      continue;
    for (OpOperand &output : entry.front().getTerminator()->getOpOperands()) {
      RankedTensorType type = qnn::getTensorType(output.get());
      if (type.getRank() > 1 && type.getShape().back() == table[0] &&
          isa<FloatType>(type.getElementType()) &&
          skipAdjustments(output.get()).getDefiningOp<qnn::DenseOp>())
        return Vocabulary{output.getOperandNumber(), tokens.getArgNumber(),
                          mask};
    }
  }
  return std::nullopt;
}

/// Turns scores into logarithms of probabilities, and gives the best.
static ptrdiff_t normalizeScores(MutableArrayRef<double> scores) {
  const double *best = llvm::max_element(scores);
  double total = 0, top = *best;
  for (double score : scores)
    total += std::exp(static_cast<float>(score - top));
  top += std::log(total);
  for (double &score : scores)
    score -= top;
  return best - scores.begin();
}

void TokenTally::add(const Batch &batch, ArrayRef<Tensor> expected,
                     ArrayRef<Tensor> got) {
  if (!vocabulary)
    return;
  const Tensor &logits = expected[vocabulary->logits];
  if (logits.getNumElements() == 0 ||
      got[vocabulary->logits].shape != logits.shape)
    return;
  std::vector<double> wanted = logits.toDoubles(),
                      found = got[vocabulary->logits].toDoubles();
  std::vector<double> tokens = batch.inputs[vocabulary->tokens].toDoubles(),
                      mask;
  if (vocabulary->mask)
    mask = batch.inputs[*vocabulary->mask].toDoubles();
  size_t words = logits.shape.back(), rows = logits.shape[0];
  size_t length = wanted.size() / words / rows;
  // The mask also covers the tokens in a cache, which come first.
  auto counts = [&](size_t row, size_t at) {
    return mask.size() / rows < length ||
           mask[(row + 1) * (mask.size() / rows) - length + at] != 0;
  };
  numWords = static_cast<double>(words);
  for (size_t row = 0; row + batch.fillerRows < rows; ++row) {
    auto &[divergence, count] = sequences.emplace_back();
    for (size_t at = 0; at < length; ++at) {
      if (!counts(row, at))
        continue;
      size_t place = row * length + at;
      auto p = MutableArrayRef(wanted).slice(place * words, words),
           q = MutableArrayRef(found).slice(place * words, words);
      numAgreeing += normalizeScores(p) == normalizeScores(q);
      for (size_t i = 0; i < words; ++i)
        if (float share = std::exp(static_cast<float>(p[i])); share > 0)
          divergence += share * (p[i] - q[i]);
      ++count;
      if (tokens.size() != rows * length || at + 1 == length ||
          !counts(row, at + 1) || tokens[place + 1] < 0)
        continue;
      auto next = std::min(static_cast<size_t>(tokens[place + 1]), words - 1);
      floatSurprise -= p[next];
      surprise -= q[next];
      ++numPredicted;
    }
  }
}

std::optional<TokenFigures> TokenTally::finish() const {
  double sum = 0, count = 0, spread = 0;
  for (auto [divergence, tokens] : sequences) {
    sum += divergence;
    count += tokens;
  }
  if (count == 0)
    return std::nullopt;
  double mean = std::isnan(sum) ? INFINITY : std::max(sum / count, 0.0);
  for (auto [divergence, tokens] : sequences)
    spread += std::pow(divergence - mean * tokens, 2);
  TokenFigures figures{mean, mean + 2 * std::sqrt(spread) / count,
                       numAgreeing / count, std::nullopt};
  // A model that fills in masked words does no better than guessing here.
  if (double own = std::exp(floatSurprise / numPredicted); own < numWords)
    figures.perplexities = {std::exp(surprise / numPredicted), own};
  return figures;
}

} // namespace qopt
