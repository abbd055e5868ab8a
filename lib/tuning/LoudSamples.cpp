#include "lib/tuning/LoudSamples.h"

#include "lib/calibration/MinMax.h"
#include "lib/tuning/Calibrate.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

namespace qopt {

void PeakMeter::add(const Batch &batch) {
  peaks.resize(batch.inputs.size());
  int64_t rows = batch.numSamples + batch.fillerRows;
  for (auto [input, own] : llvm::zip(batch.inputs, peaks)) {
    if (!isFloat(input.type))
      continue;
    std::vector<float> converted;
    const auto *values = reinterpret_cast<const float *>(input.bytes.data());
    if (input.type != ElementType::Float32) {
      llvm::append_range(converted, input.toDoubles());
      values = converted.data();
    }
    bool hasRows = !input.shape.empty() && input.shape[0] == rows;
    int64_t size = countElements(input.shape) / (hasRows ? rows : 1);
    for (int64_t row = 0; row < (hasRows ? batch.numSamples : 1); ++row) {
      MinMax extremes;
      extremes.update(values + row * size, size);
      // Silence says nothing of how loud a sample may be.
      if (auto peak = static_cast<float>(extremes.getRange().getMagnitude());
          std::isfinite(peak) && peak > 0)
        own.push_back({peak, batches.size(), row});
    }
  }
  batches.push_back({{}, batch.index, batch.name, batch.firstSample});
}

std::vector<LoudSample> PeakMeter::findLoudSamples() const {
  // These cost the other samples three and five of their eight bits.
  constexpr float kGap = 8, kOverMedian = 32;
  constexpr size_t kFewestOthers = 3, kOthersPerStray = 20;
  std::vector<LoudSample> loud;
  for (size_t input = 0; input < peaks.size(); ++input) {
    std::vector<Peak> sorted = peaks[input];
    if (sorted.empty())
      continue;
    llvm::stable_sort(sorted, [](const Peak &a, const Peak &b) {
      return a.magnitude > b.magnitude;
    });
    size_t numStray = sorted.size() > kFewestOthers
                          ? std::max<size_t>(1, sorted.size() / kOthersPerStray)
                          : 0;
    while (numStray > 0 &&
           sorted[numStray - 1].magnitude <= kGap * sorted[numStray].magnitude)
      --numStray;
    float usual = sorted[numStray > 0 ? numStray : sorted.size() / 2].magnitude;
    for (const Peak &peak : sorted)
      if (peak.magnitude > (numStray > 0 ? kGap : kOverMedian) * usual)
        loud.push_back({batches[peak.batch], peak.row, input, peak.magnitude,
                        usual, numStray > 0});
  }
  llvm::stable_sort(loud, [](const LoudSample &a, const LoudSample &b) {
    return a.isStray > b.isStray;
  });
  return loud;
}

std::string describeLoudSamples(llvm::ArrayRef<LoudSample> loud,
                                llvm::ArrayRef<TensorSpec> inputs) {
  const LoudSample &first = loud.front();
  return llvm::formatv(
      "input '{0}' reaches {1} in {2}, but only {3} in ordinary samples{4}",
      inputs[first.input].name, llvm::format("%.4g", first.peak),
      describeSample(first.batch, first.row),
      llvm::format("%.4g", first.usualPeak),
      loud.size() > 1
          ? llvm::formatv(" ({0} more stand out)", loud.size() - 1).str()
          : "");
}

} // namespace qopt
