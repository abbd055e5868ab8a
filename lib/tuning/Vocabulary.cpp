#include "lib/tuning/Vocabulary.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

/// Goes back past changes of type and shape, a choice of tokens, a bias, a cap
/// on the scores, and what a log-softmax takes from all of them.
static Value skipAdjustments(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    bool hasConstant = isa<qnn::AddOp, qnn::MulOp, qnn::DivOp>(op) &&
                       llvm::any_of(op->getOperands(), qnn::getConstant);
    auto shift = dyn_cast<qnn::SubOp>(op);
    bool shiftsRows =
        shift && shift.getRhs().getType().getShape().take_back().equals(1);
    if (!hasConstant && !shiftsRows &&
        !isa<qnn::CastOp, qnn::ReshapeOp, qnn::DynamicReshapeOp, qnn::GatherOp,
             qnn::SliceOp, qnn::DynamicSliceOp, qnn::TanhOp>(op))
      break;
    value = op->getOperand(hasConstant && qnn::getConstant(op->getOperand(0)));
  }
  return value;
}

/// The flags that go with the input `tokens`, by the names of the usual
/// exports.
static std::optional<size_t> findTokenMask(func::FuncOp entry, size_t tokens) {
  std::vector<TensorSpec> inputs = getInputSpecs(entry);
  std::string name = StringRef(inputs[tokens].name).starts_with("decoder_")
                         ? "decoder_attention_mask"
                         : "attention_mask";
  for (auto [index, input] : llvm::enumerate(inputs))
    if (input.name == name && input.shape.size() == 2)
      return index;
  return std::nullopt;
}

std::optional<Vocabulary> Vocabulary::find(ModuleOp model) {
  // One for each byte is the least that serves for text.
  constexpr int64_t kFewestWords = 256;
  func::FuncOp entry = getEntry(model);
  // A decoder comes after its encoder.
  auto gathers = llvm::to_vector(entry.getOps<qnn::GatherOp>());
  for (qnn::GatherOp gather : llvm::reverse(gathers)) {
    ArrayRef<int64_t> table = gather.getInput().getType().getShape();
    auto tokens = dyn_cast<BlockArgument>(skipAdjustments(gather.getIndices()));
    if (!tokens || !qnn::getConstant(gather.getInput()) ||
        gather.getAxis() != 0 || table.size() != 2 || table[0] < kFewestWords ||
        table[0] <= table[1])
      continue;
    for (OpOperand &output : entry.front().getTerminator()->getOpOperands()) {
      RankedTensorType type = qnn::getTensorType(output.get());
      if (type.getRank() > 1 && type.getShape().back() == table[0] &&
          isa<FloatType>(type.getElementType()) &&
          skipAdjustments(output.get()).getDefiningOp<qnn::DenseOp>())
        return Vocabulary{output.getOperandNumber(), tokens.getArgNumber(),
                          findTokenMask(entry, tokens.getArgNumber())};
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
