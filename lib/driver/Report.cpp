#include "lib/driver/Report.h"

#include "dialects/qnn/Nibbles.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "lib/calibration/Table.h"
#include "lib/driver/Command.h"
#include "lib/execution/Signature.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;
using llvm::formatv;
namespace json = llvm::json;

namespace qopt {

uint64_t countConstantBytes(ModuleOp model) {
  uint64_t bytes = 0;
  model.walk([&](qnn::ConstantOp op) {
    size_t size = qnn::getByteSize(op.getType());
    bytes +=
        qnn::fitsNibbles(op.getValue(), op.getType()) ? (size + 1) / 2 : size;
    if (qnn::isQuantized(op.getType()))
      bytes +=
          qnn::QuantParams::of(op.getType()).getNumChannels() * sizeof(float);
  });
  return bytes;
}

/// Moving floats around is not worth a line in the report.
static bool computes(Operation *op) {
  return isa<qnn::ElementwiseOpInterface, qnn::WindowOpInterface,
             qnn::ContractionOpInterface>(op)
             ? !isa<qnn::CastOp>(op)
             : qnn::getQuantizationRule(op) ==
                       qnn::QuantizationRule::StaysFloat &&
                   !isa<qnn::SliceOp>(op);
}

static std::vector<Report::StoredTensor> listStoredTensors(func::FuncOp entry) {
  std::vector<Report::StoredTensor> tensors;
  qnn::RangeAnalysis ranges(entry);
  DenseMap<Value, StringAttr> names;
  qnn::forEachValue(entry, [&](Value value) {
    Operation *op = value.getDefiningOp();
    StringAttr name = qnn::getTensorName(value);
    if (!name && op && op->getNumOperands() > 0)
      name = names.lookup(op->getOperand(0));
    // A layer's name is on the add of its bias.
    if (isa_and_present<qnn::ContractionOpInterface>(op) &&
        !qnn::getTensorName(value) && value.hasOneUse() &&
        value.user_begin()->getNumResults() == 1)
      name = qnn::getTensorName(value.user_begin()->getResult(0));
    names[value] = name;
    if (qnn::isQuantized(value.getType()) && !qnn::getConstant(value))
      tensors.push_back({name ? name.str() : "",
                         op ? op->getName().stripDialect().str() : "input",
                         qnn::QuantParams::of(value),
                         ranges.lookup(value).getHull()});
  });
  return tensors;
}

/// With a sign, unless the type has none.
static int countProvenBits(const Report::StoredTensor &tensor) {
  auto [min, max] = tensor.range;
  return qnn::countBits(static_cast<double>(std::max(max, -min - 1))) -
         (tensor.params.isSigned ? 0 : 1);
}

static std::vector<TensorSpec> keepRaw(std::vector<TensorSpec> specs) {
  llvm::erase_if(specs, [](const TensorSpec &spec) { return !spec.encoding; });
  return specs;
}

void Report::describe(ModuleOp model) {
  tensors = listStoredTensors(getEntry(model));
  rawInputs = keepRaw(getInputSpecs(getEntry(model)));
  rawOutputs = keepRaw(getOutputSpecs(getEntry(model)));
  double total = 0, inInt8 = 0;
  bool isStatic = true;
  model.walk([&](qnn::ContractionOpInterface layer) {
    RankedTensorType result = qnn::getTensorType(layer.getResult());
    bool isInt8 = qnn::isQuantized(result) &&
                  qnn::QuantParams::of(layer.getInput()).width <= 8 &&
                  qnn::QuantParams::of(layer.getWeights()).width <= 8;
    ++numLayers;
    numInt8Layers += isInt8;
    isStatic &= result.hasStaticShape() &&
                qnn::getTensorType(layer.getWeights()).hasStaticShape();
    if (!isStatic)
      return;
    double macs = static_cast<double>(result.getNumElements()) *
                  static_cast<double>(layer.getReductionSize());
    total += macs;
    inInt8 += isInt8 ? macs : 0;
  });
  if (isStatic)
    int8MacFraction = total > 0 ? inInt8 / total : 0;

  model.walk([&](Operation *op) {
    auto reason = op->getAttrOfType<StringAttr>(qnn::kFloatReasonAttr);
    if (!reason || !computes(op))
      return;
    StringAttr name = qnn::getTensorName(op->getResult(0));
    if (auto node = op->getLoc()->findInstanceOf<NameLoc>(); !name && node)
      name = node.getName();
    floatOps.push_back({name ? name.str() : "",
                        op->getName().stripDialect().str(), reason.str()});
  });
}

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
  if (goal.minScore)
    parts.push_back((hasOwnMetric ? "a metric of " : "an accuracy of ") +
                    formatScore(*goal.minScore));
  return llvm::join(parts, " and ");
}

std::string Report::describeFigures() const {
  double worst = INFINITY;
  for (const Output &output : outputs)
    worst = std::min(worst, output.sqnrDb);
  std::string text = formatSqnr(worst);
  if (score)
    text += (hasOwnMetric ? " and a metric of " : " and an accuracy of ") +
            formatScore(score->ofInt8);
  return text + formatv(" on {0}, with {1} of {2} layers in int8",
                        describeSamples(), numInt8Layers, numLayers)
                    .str();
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

void Report::printSummary(raw_ostream &os) const {
  if (cameQuantized)
    os << "scales: the model's own, as it is already quantized\n";
  os << "int8:   " << numInt8Layers << " of " << numLayers << " layers";
  if (int8MacFraction)
    os << formatv(", {0:P1} of the multiply-adds", *int8MacFraction);
  os << '\n';

  llvm::MapVector<StringRef, SmallVector<const FloatOp *>> byReason;
  for (const FloatOp &op : floatOps)
    byReason[op.reason].push_back(&op);
  if (byReason.empty())
    os << "float:  nothing\n";
  for (const auto &[reason, ops] : byReason)
    os << "float:  " << listOps(ops) << " (" << printable(reason) << ")\n";

  if (isIntegerOnly && !tensors.empty())
    os << "bits:   at most "
       << *llvm::max_element(llvm::map_to_vector(tensors, countProvenBits))
       << " in any tensor, proven for any input\n";
  for (const TensorSpec &port :
       llvm::concat<const TensorSpec>(rawInputs, rawOutputs))
    if (const auto &raw = port.encoding)
      os << formatv("raw:    '{0}' is {1:E8} * ({2} - {3})\n",
                    printable(port.name), raw->scale, getName(port.type),
                    raw->zeroPoint);

  for (const Output &output : outputs)
    os << "SQNR:   " << formatSqnr(output.sqnrDb) << " at '"
       << printable(output.name) << "', on " << describeSamples() << '\n';
  if (score)
    os << (hasOwnMetric ? "metric: " : "top-1:  ") << formatScore(score->ofInt8)
       << ", and " << formatScore(score->ofFloat) << " in float, on "
       << describeSamples() << '\n';
  if (tuning) {
    const SearchResult &result = tuning->result;
    os << "goal:   " << describeGoal()
       << (result.isMet ? " is met" : " is missed")
       << "; trials: " << result.numTrials;
    if (result.numResumed > 0)
      os << ", and " << result.numResumed << " from the journal";
    os << (result.wasCutShort ? "; the budget ran out\n" : "\n");
  }
  for (const std::string &line : describeFinetuning())
    os << "tuned:  " << line << '\n';
  os << "size:   " << formatBytes(floatBytes) << " of weights became "
     << formatBytes(int8Bytes);
  if (fileBytes)
    os << "; the file is " << formatBytes(*fileBytes);
  os << '\n';
}

static json::Value describeTensor(const Report::StoredTensor &tensor) {
  const qnn::QuantParams &params = tensor.params;
  auto oneOrAll = [](const auto &values) {
    return llvm::all_equal(values) ? json::Value(values[0])
                                   : json::Array(values);
  };
  return json::Object{{"name", getTableKey(tensor.name)},
                      {"op", tensor.kind},
                      {"scale", oneOrAll(params.scales)},
                      {"zero_point", oneOrAll(params.zeroPoints)},
                      {"min", tensor.range.min},
                      {"max", tensor.range.max},
                      {"bits", countProvenBits(tensor)}};
}

static json::Value describePorts(ArrayRef<TensorSpec> ports) {
  json::Object described;
  for (const TensorSpec &port : ports)
    if (const auto &raw = port.encoding)
      described[getTableKey(port.name)] =
          json::Object{{"dtype", getName(port.type)},
                       {"scale", raw->scale},
                       {"zero_point", raw->zeroPoint},
                       {"min", raw->min},
                       {"max", raw->max}};
  return described;
}

static json::Value describeTuning(const Report::Tuning &tuning) {
  return json::Object{{"met", tuning.result.isMet},
                      {"min_sqnr_db", tuning.goal.minSqnrDb},
                      {"min_score", tuning.goal.minScore},
                      {"float_layers", tuning.movedLayers},
                      {"trials", tuning.result.numTrials},
                      {"resumed_trials", tuning.result.numResumed},
                      {"compiled_stages", tuning.numCompiledStages},
                      {"out_of_budget", tuning.result.wasCutShort}};
}

static json::Value describeSqnr(double sqnrDb) {
  return std::isfinite(sqnrDb) ? json::Value(sqnrDb) : nullptr;
}

static json::Value describeFinetuned(const Report::Finetuned &finetuned,
                                     bool hasWideEnds) {
  const TrainingResult &training = finetuned.training;
  return json::Object{{"kept", finetuned.isKept},
                      {"sqnr_db_before", describeSqnr(finetuned.sqnrDbBefore)},
                      {"sqnr_db_after", describeSqnr(finetuned.sqnrDbAfter)},
                      {"samples", training.numSamples},
                      {"blocks", training.numBlocks},
                      {"improved_blocks", training.numImproved},
                      {"resumed_blocks", training.numResumed},
                      {"outer_activations_in_8_bits", hasWideEnds}};
}

void Report::writeJson(raw_ostream &os) const {
  json::Array floats, measured;
  for (const FloatOp &op : floatOps)
    floats.push_back(json::Object{{"name", getTableKey(op.name)},
                                  {"op", op.kind},
                                  {"reason", getTableKey(op.reason)}});
  for (const Output &output : outputs)
    measured.push_back(json::Object{{"name", getTableKey(output.name)},
                                    {"sqnr_db", describeSqnr(output.sqnrDb)}});
  json::Object report{
      {"layers", numLayers},
      {"int8_layers", numInt8Layers},
      {"already_quantized", cameQuantized},
      {"integer_only", isIntegerOnly},
      {"raw_inputs", describePorts(rawInputs)},
      {"raw_outputs", describePorts(rawOutputs)},
      {"tensors", json::Array(llvm::map_range(tensors, describeTensor))},
      {"int8_mac_fraction", int8MacFraction},
      {"float_ops", std::move(floats)},
      {"calibration_samples", numCalibrationSamples},
      {"sqnr_samples", numSqnrSamples},
      {"held_out", isHeldOut},
      {"outputs", std::move(measured)},
      {"score", score ? json::Value(score->ofInt8) : nullptr},
      {"float_score", score ? json::Value(score->ofFloat) : nullptr},
      {"goal", tuning ? describeTuning(*tuning) : nullptr},
      {"finetuning",
       finetuned ? describeFinetuned(*finetuned, hasWideEnds) : nullptr},
      {"float_weight_bytes", floatBytes},
      {"int8_weight_bytes", int8Bytes}};
  if (fileBytes)
    report["file_bytes"] = *fileBytes;
  os << formatv("{0:2}\n", json::Value(std::move(report)));
}

} // namespace qopt
