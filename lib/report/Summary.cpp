// The report in words, for a terminal.

#include "lib/execution/Diagnostics.h"
#include "lib/report/Report.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace qopt {

std::string formatBytes(uint64_t bytes) {
  auto size = static_cast<double>(bytes);
  return size < 1e6 ? formatv("{0:F1} kB", size / 1e3).str()
                    : formatv("{0:F1} MB", size / 1e6).str();
}

std::string formatSqnr(double sqnrDb) {
  return sqnrDb == INFINITY ? "exact" : formatv("{0:F1} dB", sqnrDb).str();
}

std::string Report::formatScore(double value) const {
  return hasOwnMetric ? formatv("{0:F4}", value).str()
                      : formatv("{0:P2}", value).str();
}

std::string Report::describeSamples() const {
  return isHeldOut ? formatv("{0} held-out samples", numSqnrSamples).str()
                   : formatv("{0} of the {1} calibration samples",
                             numSqnrSamples, numCalibrationSamples)
                         .str();
}

std::string Report::describeGoal() const {
  Goal goal = tuning ? tuning->goal : Goal();
  SmallVector<std::string> parts;
  if (goal.minSqnrDb)
    parts.push_back(formatSqnr(*goal.minSqnrDb) + " at every output");
  if (goal.maxDivergence)
    parts.push_back(formatv("a KL divergence of {0:F4}", *goal.maxDivergence));
  if (goal.minScore)
    parts.push_back((hasOwnMetric ? "a metric of " : "an accuracy of ") +
                    formatScore(*goal.minScore));
  return llvm::join(parts, " and ");
}

std::string Report::describeFigures() const {
  std::string text =
      tokens ? formatv("a KL divergence of {0:F4}, {1:P1} of the same top "
                       "tokens and ",
                       tokens->divergence, tokens->agreement)
                   .str()
             : "";
  text += formatSqnr(judgedDb);
  if (score)
    text += (hasOwnMetric ? " and a metric of " : " and an accuracy of ") +
            formatScore(score->ofInt8);
  return text + formatv(" on {0}, with {1} of {2} layers in int8",
                        describeSamples(), numInt8Layers, numLayers)
                    .str();
}

static std::string describeShare(StringRef layer, double noiseShare) {
  std::string text = "'" + printable(layer) + "'";
  return noiseShare > 0 ? formatv("{0} ({1:P0})", text, noiseShare).str()
                        : text;
}

std::string Report::describeMiss() const {
  constexpr size_t kNamed = 3;
  bool wasCutShort = tuning && tuning->result.wasCutShort;
  std::string text =
      formatv("the goal of {0} {1}; the best model has {2}", describeGoal(),
              wasCutShort ? "is not met within the budget" : "cannot be met",
              describeFigures());
  SmallVector<std::string> worst;
  if (tuning)
    for (const auto &[name, share] :
         ArrayRef(tuning->noisiest).take_front(kNamed))
      worst.push_back(describeShare(name, share));
  if (!worst.empty())
    text += "; most noise comes from " + llvm::join(worst, ", ");
  SmallVector<StringRef> remedies;
  if (wasCutShort)
    remedies.push_back("a larger --max-trials or --max-time");
  if (keepsLoudSamples)
    remedies.push_back("removing the loudest samples");
  if (!isThorough)
    remedies.push_back("--effort thorough");
  remedies.push_back(
      isIntegerOnly
          ? "more activation_bits or table_bits for those layers in a --config"
          : "more bits, more samples");
  return text + "; try " + llvm::join(remedies, ", ") +
         (tuning && tuning->goal.maxDivergence
              ? ", or a higher --max-kl"
              : ", or a lower --min-sqnr (0 accepts any model)");
}

std::vector<std::string> Report::describeFinetuning() const {
  if (!finetuned)
    return {};
  const TrainingResult &training = finetuned->training;
  std::vector<std::string> lines = {formatv(
      "from {0} to {1}; {2} of {3} blocks improved, on {4} samples",
      formatSqnr(finetuned->sqnrDbBefore), formatSqnr(finetuned->sqnrDbAfter),
      training.numImproved, training.numBlocks, training.numSamples)};
  if (training.numResumed > 0)
    lines.push_back(formatv("{0} of the blocks came from the checkpoint",
                            training.numResumed));
  if (!finetuned->isKept)
    lines.emplace_back("discarded, as the score or some output's SQNR fell on "
                       "the held-out samples");
  if (hasWideEnds)
    lines.emplace_back("the first and last layers keep 8-bit activations");
  return lines;
}

/// A few ops by name, or many by kind.
static std::string listOps(ArrayRef<const Report::FloatOp *> ops) {
  SmallVector<std::string> parts;
  if (ops.size() <= 3) {
    for (const Report::FloatOp *op : ops)
      parts.push_back(op->name.empty()
                          ? op->kind
                          : op->kind + " '" + printable(op->name) + "'");
  } else {
    llvm::MapVector<StringRef, int> counts;
    for (const Report::FloatOp *op : ops)
      ++counts[op->kind];
    for (auto [kind, count] : counts)
      parts.push_back(formatv("{0} {1}", count, kind));
  }
  return llvm::join(parts, ", ");
}

StringRef describe(Precision precision) {
  constexpr StringLiteral kWords[] = {"int8", "a scale per row", "16-bit input",
                                      "16-bit input and weights", "float"};
  return kWords[llvm::to_underlying(precision)];
}

/// For each reason, as many layers by name as fit a few lines.
static void printRaised(raw_ostream &os, ArrayRef<RaisedLayer> raised) {
  constexpr size_t kWidth = 72, kLines = 3;
  llvm::MapVector<std::pair<Precision, StringRef>,
                  SmallVector<const RaisedLayer *>>
      byReason;
  for (const RaisedLayer &layer : raised)
    byReason[{layer.precision, layer.reason}].push_back(&layer);
  for (auto &[group, layers] : byReason) {
    auto [precision, reason] = group;
    llvm::stable_sort(layers, [](const auto *a, const auto *b) {
      return a->noiseShare > b->noiseShare;
    });
    double work = 0;
    SmallVector<std::string> lines;
    size_t numShown = 0;
    for (const RaisedLayer *layer : layers)
      work += layer->workShare;
    for (const RaisedLayer *layer : layers) {
      std::string entry = describeShare(layer->name, layer->noiseShare);
      if (layer->hasInt8Weights)
        entry += '*';
      if (!lines.empty() && lines.back().size() + entry.size() < kWidth)
        lines.back() += " " + entry;
      else if (lines.size() < (byReason.size() > 2 ? 1 : kLines))
        lines.push_back(entry);
      else
        break;
      ++numShown;
    }
    os << "raised: " << layers.size()
       << (layers.size() == 1 ? " layer" : " layers") << " to "
       << describe(precision);
    if (work > 0)
      os << formatv(", {0:P1} of the work", work);
    os << " (" << printable(reason) << ')';
    if (layers.front()->noiseShare > 0)
      os << ", by share of the noise";
    os << ":\n        " << llvm::join(lines, "\n        ");
    if (numShown < layers.size())
      os << " and " << layers.size() - numShown << " more";
    os << '\n';
  }
}

/// Of many outputs, only the worst.
static void printOutputs(raw_ostream &os, const Report &report) {
  constexpr size_t kShown = 4;
  std::vector<Report::Output> outputs = report.outputs;
  if (outputs.size() > kShown)
    llvm::stable_sort(outputs, [](const auto &a, const auto &b) {
      return a.sqnrDb < b.sqnrDb;
    });
  for (const Report::Output &output : ArrayRef(outputs).take_front(kShown)) {
    os << "SQNR:   " << formatSqnr(output.sqnrDb) << " at '"
       << printable(output.name) << "'";
    if (output.exportedSqnrDb && *output.exportedSqnrDb != output.sqnrDb)
      os << " (" << formatSqnr(*output.exportedSqnrDb) << " as ONNX)";
    os << ", on " << report.describeSamples() << '\n';
  }
  if (outputs.size() > kShown)
    os << "SQNR:   no less at the other " << outputs.size() - kShown
       << " outputs\n";
}

/// What the verdict rests on, and what it leaves open.
static void printCaveats(raw_ostream &os, const Report &report) {
  constexpr StringLiteral kIndent = "        ";
  double worstDb = INFINITY;
  for (const Report::Output &output : report.outputs)
    worstDb = std::min(
        {worstDb, output.sqnrDb, output.exportedSqnrDb.value_or(INFINITY)});
  if (report.judgesScores)
    os << kIndent
       << "detections and integer outputs are judged by the scores behind "
          "them: "
       << formatSqnr(report.judgedDb) << '\n';
  else if (report.judgedDb < worstDb - 1)
    os << kIndent << "the quieter samples get only "
       << formatSqnr(report.judgedDb) << '\n';
  else if (report.judgedDb == INFINITY && worstDb < INFINITY)
    os << kIndent << "not checked, as no output holds real values\n";

  ArrayRef<std::string> constant = report.constantInputs;
  if (!constant.empty())
    os << kIndent << "not checked for other values of '"
       << printable(constant.front()) << "'"
       << (constant.size() > 1
               ? formatv(" and {0} more", constant.size() - 1).str()
               : "")
       << ", which never changed\n";
  if (!report.isHeldOut)
    os << kIndent
       << "not checked on other samples, as these are too few to hold any "
          "out\n";
  else if (report.tokens && report.tuning && report.tuning->goal.maxDivergence)
    os << kIndent
       << formatv("other text like that judged should get {0:F4} or less\n",
                  report.tokens->assuredDivergence);
  else if (constant.empty() && std::isfinite(report.assuredDb))
    os << kIndent << "other samples like those judged should get "
       << formatSqnr(report.assuredDb) << " or more\n";
}

static void printGoal(raw_ostream &os, const Report &report) {
  if (!report.tuning) {
    if (report.cameQuantized && !report.isIntegerOnly)
      return;
    os << (report.outputs.empty()
               ? "goal:   not checked, as there are no samples; --calibration "
                 "or --validation gives some\n"
               : "goal:   none\n");
    return;
  }
  const SearchResult &result = report.tuning->result;
  os << "goal:   " << report.describeGoal()
     << (result.isMet ? " is met" : " is missed")
     << "; trials: " << result.numTrials;
  if (result.numResumed > 0)
    os << ", and " << result.numResumed << " from the journal";
  os << (result.wasCutShort ? "; the budget ran out\n" : "\n");
  printCaveats(os, report);
}

static void printBlocks(raw_ostream &os, const Report &report) {
  if (report.blockLayers.empty())
    return;
  auto count = [&](int64_t bits) {
    return llvm::count(llvm::make_second_range(report.blockLayers), bits);
  };
  os << "blocks: 4-bit weights in " << count(4) << " layers, and 8-bit in "
     << count(8);
  if (!report.widenedLayers.empty())
    os << "; " << report.widenedLayers.size() << " got 8 for their accuracy";
  os << '\n';
}

static void printTokens(raw_ostream &os, const TokenFigures &tokens) {
  os << formatv("tokens: KL divergence {0:F4}; the same top token in {1:P1}",
                tokens.divergence, tokens.agreement);
  if (tokens.perplexities)
    os << formatv("; perplexity {0:F2}, and {1:F2} in float",
                  tokens.perplexities->first, tokens.perplexities->second);
  os << '\n';
}

void Report::printSummary(raw_ostream &os) const {
  if (cameQuantized)
    os << "scales: the model's own, as it is already quantized\n";
  os << "int8:   " << numInt8Layers << " of " << numLayers << " layers";
  if (int8MacFraction)
    os << formatv(", {0:P1} of the multiply-adds", *int8MacFraction);
  os << '\n';
  printBlocks(os, *this);

  llvm::MapVector<StringRef, SmallVector<const FloatOp *>> byReason;
  llvm::StringSet<> raisedFor;
  for (const RaisedLayer &layer : raised)
    raisedFor.insert(layer.reason);
  printRaised(os, raised);
  if (auto count =
          llvm::count_if(floatOps, std::mem_fn(&FloatOp::hasInt8Weights)))
    os << "stored: 8-bit weights in " << count << " of the float layers"
       << (getInt8WeightNames().empty() ? "\n" : ", marked *\n");
  for (const FloatOp &op : floatOps)
    if (!raisedFor.contains(op.reason))
      byReason[op.reason].push_back(&op);
  if (floatOps.empty())
    os << "float:  nothing\n";
  for (const auto &[reason, ops] : byReason)
    os << "float:  " << listOps(ops) << " (" << printable(reason) << ")\n";

  if (isIntegerOnly && !tensors.empty())
    os << "bits:   at most "
       << *llvm::max_element(llvm::map_to_vector(
              tensors, std::mem_fn(&StoredTensor::countProvenBits)))
       << " in any tensor, proven for any input\n";
  for (const TensorSpec &port :
       llvm::concat<const TensorSpec>(rawInputs, rawOutputs))
    if (const auto &raw = port.encoding)
      os << formatv("raw:    '{0}' is {1:E8} * ({2} - {3})\n",
                    printable(port.name), raw->scale, getName(port.type),
                    raw->zeroPoint);

  if (!loudSamples.empty())
    os << "loud:   " << loudSamples.size() << " of the samples left out\n";
  printOutputs(os, *this);
  if (tokens)
    printTokens(os, *tokens);
  if (score)
    os << (hasOwnMetric ? "metric: " : "top-1:  ") << formatScore(score->ofInt8)
       << ", and " << formatScore(score->ofFloat) << " in float, on "
       << describeSamples() << '\n';
  printGoal(os, *this);
  for (const std::string &line : describeFinetuning())
    os << "tuned:  " << line << '\n';
  os << "size:   " << formatBytes(floatBytes) << " of weights became "
     << formatBytes(int8Bytes);
  if (fileBytes)
    os << "; the file is " << formatBytes(*fileBytes);
  os << '\n';
}

} // namespace qopt
