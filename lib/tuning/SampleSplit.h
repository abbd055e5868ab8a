// Sets samples aside for later steps, as calibration reads them.

#ifndef QOPT_LIB_TUNING_SAMPLESPLIT_H
#define QOPT_LIB_TUNING_SAMPLESPLIT_H

#include "lib/data/SampleStore.h"
#include "lib/tuning/LoudSamples.h"

namespace qopt {

class SampleSplit final : public BatchSource {
public:
  /// Every `holdOut`th batch goes to `heldOut` instead; 0 holds none out. The
  /// others are copied to `kept`, unless that is null.
  SampleSplit(BatchSource &source, int holdOut, SampleStore *heldOut,
              SampleStore *kept)
      : source(source), holdOut(holdOut), heldOut(heldOut), kept(kept) {}

  static bool isHeldOut(int64_t index, int holdOut) {
    return holdOut > 0 && index % holdOut == holdOut - 1;
  }

  llvm::Expected<std::optional<Batch>> nextIfAny() override;
  /// Exact if each batch is one sample.
  std::optional<int64_t> getNumSamplesIfKnown() const override;

  /// Of all that was read, held out or not.
  PeakMeter peaks;
  int64_t numSamples = 0;

private:
  BatchSource &source;
  int holdOut;
  SampleStore *heldOut, *kept;
};

llvm::Error storeAll(BatchSource &source, SampleStore &store);

} // namespace qopt

#endif // QOPT_LIB_TUNING_SAMPLESPLIT_H
