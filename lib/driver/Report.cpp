#include "lib/driver/Report.h"

#include "dialects/qnn/QnnOps.h"
#include "lib/calibration/Table.h"
#include "lib/driver/Command.h"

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
    bytes += qnn::getByteSize(op.getType());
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

void Report::describe(ModuleOp model) {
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

  for (const Output &output : outputs)
    os << "SQNR:   "
       << (output.sqnrDb == INFINITY
               ? "exact"
               : formatv("{0:F1} dB", output.sqnrDb).str())
       << " at '" << printable(output.name) << "', on " << numSqnrSamples
       << " of the " << numCalibrationSamples << " calibration samples\n";
  os << "size:   " << formatBytes(floatBytes) << " of weights became "
     << formatBytes(int8Bytes);
  if (fileBytes)
    os << "; the file is " << formatBytes(*fileBytes);
  os << '\n';
}

void Report::writeJson(raw_ostream &os) const {
  json::Array floats, measured;
  for (const FloatOp &op : floatOps)
    floats.push_back(json::Object{{"name", getTableKey(op.name)},
                                  {"op", op.kind},
                                  {"reason", getTableKey(op.reason)}});
  for (const Output &output : outputs)
    measured.push_back(json::Object{{"name", getTableKey(output.name)},
                                    {"sqnr_db", std::isfinite(output.sqnrDb)
                                                    ? json::Value(output.sqnrDb)
                                                    : nullptr}});
  json::Object report{{"layers", numLayers},
                      {"int8_layers", numInt8Layers},
                      {"already_quantized", cameQuantized},
                      {"int8_mac_fraction", int8MacFraction},
                      {"float_ops", std::move(floats)},
                      {"calibration_samples", numCalibrationSamples},
                      {"sqnr_samples", numSqnrSamples},
                      {"outputs", std::move(measured)},
                      {"float_weight_bytes", floatBytes},
                      {"int8_weight_bytes", int8Bytes}};
  if (fileBytes)
    report["file_bytes"] = *fileBytes;
  os << formatv("{0:2}\n", json::Value(std::move(report)));
}

} // namespace qopt
