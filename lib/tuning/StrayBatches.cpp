#include "lib/tuning/StrayBatches.h"

#include "dialects/qnn/Graph.h"
#include "dialects/qnn/QnnOps.h"
#include "lib/execution/Runner.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Figures.h"

using namespace mlir;

namespace qopt {

void StrayMeter::add(int64_t batch, double peak) {
  constexpr size_t kKept = 32;
  if (!std::isfinite(peak))
    return;
  ++numBatches;
  std::pair entry(peak, batch);
  loudest.insert(llvm::upper_bound(loudest, entry, std::greater<>()), entry);
  loudest.truncate(std::min(loudest.size(), kKept));
}

SmallVector<int64_t> StrayMeter::findStrays() const {
  // This costs the other samples two of their eight bits.
  constexpr double kGap = 4;
  size_t count = std::min(numBatches / kBatchesPerStray, loudest.size() - 1);
  // A tensor that only the strays excite has no range without them.
  while (count > 0 && (loudest[count].first == 0 ||
                       loudest[count - 1].first <= kGap * loudest[count].first))
    --count;
  return llvm::to_vector(
      llvm::make_second_range(ArrayRef(loudest).take_front(count)));
}

static OwningOpRef<ModuleOp> clipToRanges(ModuleOp model,
                                          const CalibrationTable &table) {
  OwningOpRef<ModuleOp> clipped = model.clone();
  OpBuilder b(model.getContext());
  qnn::forEachValue(getEntry(*clipped), [&](Value value) {
    StringAttr name = qnn::getTensorName(value);
    auto found = table.ranges.find(name ? getTableKey(name) : "");
    if (found == table.ranges.end() || !qnn::isFloatTensor(value) ||
        !found->second.isFinite())
      return;
    b.setInsertionPointAfterValue(value);
    auto clip =
        qnn::ClipOp::create(b, value.getLoc(), value.getType(), value,
                            APFloat(double{std::min(found->second.min, 0.0F)}),
                            APFloat(double{std::max(found->second.max, 0.0F)}));
    value.replaceAllUsesExcept(clip, clip);
  });
  return clipped;
}

/// For each output, the energy of an average batch.
static std::vector<double> findUsualSignals(ArrayRef<Reference> references) {
  std::vector<NoiseMeter> meters(references.front().outputs.size());
  for (const Reference &reference : references)
    for (auto [meter, output] : llvm::zip(meters, reference.outputs))
      meter.add(output, output);
  std::vector<double> signals;
  for (const NoiseMeter &meter : meters)
    signals.push_back(meter.signal / static_cast<double>(references.size()));
  return signals;
}

FailureOr<bool> admitIfHarmless(ModuleOp model, std::vector<Batch> strays,
                                Calibration &others) {
  // 20 dB, as the default goal has it.
  constexpr double kMostNoise = 0.01;
  std::vector<double> usualSignals = findUsualSignals(others.references);
  OwningOpRef<ModuleOp> clipped = clipToRanges(model, others.table);
  Machine machine{Target::OneDnn, "", Purpose::Trial};
  Runner exact(model, machine), narrow(*clipped, machine);
  std::vector<Reference> admitted;
  for (Batch &stray : strays) {
    if (failed(exact.run(stray.inputs)) || failed(narrow.run(stray.inputs)))
      return failure();
    for (auto [wanted, got, usual] :
         llvm::zip(exact.getOutputs(), narrow.getOutputs(), usualSignals)) {
      NoiseMeter meter;
      meter.add(wanted, got);
      if (!(meter.noise <= kMostNoise * std::max(meter.signal, usual)))
        return false;
    }
    admitted.push_back({std::move(stray), exact.getOutputs()});
  }
  for (Reference &reference : admitted) {
    others.numReferenceSamples += reference.batch.numSamples;
    others.references.push_back(std::move(reference));
  }
  return true;
}

} // namespace qopt
