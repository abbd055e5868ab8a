#include "lib/report/Advice.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace qopt {

static std::string quoteForShell(llvm::StringRef text) {
  return "'" + llvm::join(llvm::split(text, '\''), "'\\''") + "'";
}

/// The few int8 layers that make half of the noise, if there are such.
static std::optional<Advice> adviseExclusion(const Report &report) {
  constexpr size_t kFew = 3;
  double total = 0, noise = 0, work = 0;
  for (const LayerFindings &layer : report.layers)
    total += layer.floatReason.empty() ? layer.outputNoise : 0;
  llvm::SmallVector<std::string> names;
  for (const LayerFindings &layer : report.layers) {
    if (!layer.floatReason.empty() || names.size() == kFew ||
        noise >= total / 2)
      continue;
    names.push_back(layer.name);
    // The flag would split the name there.
    llvm::replace(names.back(), ',', '?');
    noise += layer.outputNoise;
    work += layer.multiplyAddShare;
  }
  if (report.isIntegerOnly || !std::isfinite(total) || total == 0 ||
      noise < total / 2 ||
      static_cast<int64_t>(names.size()) >= report.numInt8Layers)
    return std::nullopt;
  return Advice{formatv("Keep the worst {0} in float: {1:P0} of the layers' "
                        "noise, for {2:P1} of the multiply-adds.",
                        names.size() == 1
                            ? "layer"
                            : std::to_string(names.size()) + " layers",
                        noise / total, work),
                "--exclude=" + quoteForShell(llvm::join(names, ","))};
}

std::vector<Advice> advise(const Report &report) {
  constexpr int64_t kEnoughSamples = 32;
  constexpr double kHeavyClipping = 0.01;
  if (report.cameQuantized)
    return {
        {"Start from the float model, so that qopt chooses the scales.", ""}};
  std::vector<Advice> advice;
  if (report.layers.empty())
    advice.push_back(
        {"Give samples, to see each layer's noise.", "--calibration"});
  if (report.tuning && report.tuning->result.wasCutShort)
    advice.push_back(
        {"The search ran out of its budget. Run the command again, "
         "and it goes on from its journal.",
         ""});
  if (report.numCalibrationSamples < kEnoughSamples)
    advice.push_back({formatv("Calibrate on more samples: {0} seldom show a "
                              "tensor's whole range, and about 100 do.",
                              report.numCalibrationSamples),
                      ""});
  if (!report.isThorough)
    advice.push_back({"Choose ranges and round weights by measured error. It "
                      "takes minutes, and the model runs as fast.",
                      "--effort thorough"});
  if (std::optional<Advice> exclusion = adviseExclusion(report))
    advice.push_back(*exclusion);
  if (!report.isThorough &&
      llvm::any_of(report.layers, [](const LayerFindings &layer) {
        return layer.clippedShare > kHeavyClipping;
      }))
    advice.push_back({"Some inputs lose over 1% of their values to clipping. "
                      "Keep their whole range, and drop any threshold.",
                      "--method minmax"});
  if (!report.isIntegerOnly)
    advice.push_back({"State the accuracy that you need, and qopt finds the "
                      "cheapest layers to keep in float.",
                      "--min-sqnr DB"});
  if (report.limitsPairs)
    advice.push_back({"Round weights more finely, if the model will not run on "
                      "x86 processors without VNNI.",
                      "--full-range-weights"});
  return advice;
}

} // namespace qopt
