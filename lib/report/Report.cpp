#include "lib/report/Report.h"

#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Nibbles.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "dialects/qnn/Recipe.h"
#include "lib/calibration/Table.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Blocks.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;
using llvm::formatv;
namespace json = llvm::json;

namespace qopt {

uint64_t countConstantBytes(ModuleOp model) {
  uint64_t bytes = 0;
  DenseSet<Attribute> shared;
  model.walk([&](qnn::ConstantOp op) {
    if (isa<DenseResourceElementsAttr>(op.getValue()) &&
        !shared.insert(op.getValue()).second)
      return;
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
                   !isa<qnn::SliceOp, qnn::BlockDenseOp, qnn::BlockGatherOp>(
                       op);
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

int Report::StoredTensor::countProvenBits() const {
  auto [min, max] = range;
  return qnn::countBits(static_cast<double>(std::max(max, -min - 1))) -
         (params.isSigned ? 0 : 1);
}

std::vector<std::string> Report::getRaisedNames(Precision precision) const {
  std::vector<std::string> names;
  for (const RaisedLayer &layer : raised)
    if (layer.precision == precision)
      names.push_back(layer.name);
  return names;
}

std::map<std::string, std::string> Report::getInputForms() const {
  std::map<std::string, std::string> forms;
  for (const RaisedLayer &layer : raised)
    if (layer.precision != Precision::Float)
      forms.emplace(layer.name, getName(layer.precision));
  return forms;
}

std::vector<std::string> Report::getInt8WeightNames() const {
  std::vector<std::string> names;
  for (const RaisedLayer &layer : raised)
    if (layer.hasInt8Weights)
      names.push_back(layer.name);
  return names;
}

static bool readsInt8Weights(Operation *op) {
  auto layer = dyn_cast<qnn::ContractionOpInterface>(op);
  return layer && qnn::isWeightOnly(layer) &&
         layer.getWeights().getDefiningOp<qnn::DequantizeOp>() &&
         qnn::getConstant(layer.getWeights().getDefiningOp()->getOperand(0));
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
    // The two halves of a 16-bit layer count as one layer, which is not int8.
    bool isSecondHalf = qnn::findHighBytes(layer) != nullptr;
    int int8Count = isSecondHalf ? -1 : isInt8;
    numLayers += !isSecondHalf;
    numInt8Layers += int8Count;
    isStatic &= result.hasStaticShape() &&
                qnn::getTensorType(layer.getWeights()).hasStaticShape();
    if (!isStatic)
      return;
    double macs = static_cast<double>(result.getNumElements()) *
                  static_cast<double>(layer.getReductionSize());
    total += isSecondHalf ? 0 : macs;
    inInt8 += int8Count * macs;
  });
  model.walk([&](Operation *op) {
    std::optional<qnn::BlockWeights> weights = qnn::BlockWeights::of(op);
    if (!weights)
      return;
    blockLayers.emplace_back(getTableKey(getLayerName(op)), weights->bits);
    if (isa<qnn::BlockGatherOp>(op))
      return;
    ++numLayers;
    ++numInt8Layers;
    RankedTensorType result = qnn::getTensorType(op->getResult(0));
    isStatic &= result.hasStaticShape();
    double macs = isStatic ? static_cast<double>(result.getNumElements()) *
                                 static_cast<double>(weights->columns)
                           : 0;
    total += macs;
    inInt8 += macs;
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
                        op->getName().stripDialect().str(), reason.str(),
                        readsInt8Weights(op)});
  });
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
                      {"bits", tensor.countProvenBits()}};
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

static json::Value describeFinite(double figure) {
  return std::isfinite(figure) ? json::Value(figure) : nullptr;
}

static json::Value describeTuning(const Report &report,
                                  const SearchSummary &tuning) {
  json::Array points;
  for (const SearchPoint &point : tuning.result.points)
    points.push_back(json::Object{
        {"estimated_time", 1 + point.cost},
        {"judged_sqnr_db", describeFinite(point.figures.judgedDb)},
        {"assured_sqnr_db", describeFinite(point.figures.assuredDb)},
        {"score", point.figures.score},
        {"raised_layers", point.numRaised},
        {"chosen", point.isChosen}});
  return json::Object{
      {"met", tuning.result.isMet},
      {"min_sqnr_db", tuning.goal.minSqnrDb},
      {"min_score", tuning.goal.minScore},
      {"max_kl", tuning.goal.maxDivergence},
      {"widened_layers", report.widenedLayers},
      {"judged_sqnr_db", describeFinite(report.judgedDb)},
      {"assured_sqnr_db", describeFinite(report.assuredDb)},
      {"float_layers", report.getRaisedNames(Precision::Float)},
      {"per_row_layers", report.getRaisedNames(Precision::PerRow)},
      {"int16_layers", report.getRaisedNames(Precision::TwoBytes)},
      {"int16_weight_layers", report.getRaisedNames(Precision::Words)},
      {"int8_weight_layers", report.getInt8WeightNames()},
      {"points", std::move(points)},
      {"trials", tuning.result.numTrials},
      {"resumed_trials", tuning.result.numResumed},
      {"compiled_stages", tuning.numCompilations},
      {"out_of_budget", tuning.result.wasCutShort}};
}

static json::Value describeFinetuned(const Report::Finetuned &finetuned,
                                     bool hasWideEnds) {
  const TrainingResult &training = finetuned.training;
  return json::Object{
      {"kept", finetuned.isKept},
      {"sqnr_db_before", describeFinite(finetuned.sqnrDbBefore)},
      {"sqnr_db_after", describeFinite(finetuned.sqnrDbAfter)},
      {"samples", training.numSamples},
      {"blocks", training.numBlocks},
      {"improved_blocks", training.numImproved},
      {"resumed_blocks", training.numResumed},
      {"outer_activations_in_8_bits", hasWideEnds}};
}

static json::Value describeTokens(const TokenFigures &tokens) {
  json::Object described{{"kl", describeFinite(tokens.divergence)},
                         {"agreement", tokens.agreement},
                         {"perplexity", nullptr},
                         {"float_perplexity", nullptr}};
  if (tokens.perplexities) {
    described["perplexity"] = describeFinite(tokens.perplexities->first);
    described["float_perplexity"] = tokens.perplexities->second;
  }
  return described;
}

void Report::writeJson(raw_ostream &os) const {
  json::Object blockBits;
  for (const auto &[name, bits] : blockLayers)
    blockBits[name] = bits;
  json::Array floats, measured;
  for (const FloatOp &op : floatOps)
    floats.push_back(json::Object{{"name", getTableKey(op.name)},
                                  {"op", op.kind},
                                  {"reason", getTableKey(op.reason)},
                                  {"int8_weights", op.hasInt8Weights}});
  for (const Output &output : outputs) {
    json::Object entry{{"name", getTableKey(output.name)},
                       {"sqnr_db", describeFinite(output.sqnrDb)}};
    if (output.exportedSqnrDb)
      entry["onnx_sqnr_db"] = describeFinite(*output.exportedSqnrDb);
    measured.push_back(std::move(entry));
  }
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
      {"loud_samples", loudSamples},
      {"trust_channels", trustsChannels},
      {"held_out", isHeldOut},
      {"outputs", std::move(measured)},
      {"tokens", tokens ? describeTokens(*tokens) : nullptr},
      {"block_layers", std::move(blockBits)},
      {"score", score ? json::Value(score->ofInt8) : nullptr},
      {"float_score", score ? json::Value(score->ofFloat) : nullptr},
      {"goal", tuning ? describeTuning(*this, *tuning) : nullptr},
      {"finetuning",
       finetuned ? describeFinetuned(*finetuned, hasWideEnds) : nullptr},
      {"float_weight_bytes", floatBytes},
      {"int8_weight_bytes", int8Bytes}};
  if (fileBytes)
    report["file_bytes"] = *fileBytes;
  os << formatv("{0:2}\n", json::Value(std::move(report)));
}

} // namespace qopt
