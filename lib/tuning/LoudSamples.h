// Finds the samples that would set the ranges for all the others.

#ifndef QOPT_LIB_TUNING_LOUDSAMPLES_H
#define QOPT_LIB_TUNING_LOUDSAMPLES_H

#include "lib/data/Samples.h"

namespace qopt {

struct LoudSample {
  /// With no inputs.
  Batch batch;
  int64_t row;
  size_t input;
  /// Its largest magnitude, and that of the ordinary samples.
  float peak, usualPeak;
  /// It is one of very few, which a wide gap parts from all the others.
  /// Otherwise it may well be what the model is for.
  bool isStray;
};

class PeakMeter {
public:
  void add(const Batch &batch);

  /// The stray ones of each input, or else those far above its median.
  std::vector<LoudSample> findLoudSamples() const;

private:
  struct Peak {
    float magnitude;
    size_t batch;
    int64_t row;
  };

  std::vector<Batch> batches;
  /// For each input.
  std::vector<std::vector<Peak>> peaks;
};

/// Names the loudest, and counts the others. `loud` is not empty.
std::string describeLoudSamples(llvm::ArrayRef<LoudSample> loud,
                                llvm::ArrayRef<TensorSpec> inputs);

} // namespace qopt

#endif // QOPT_LIB_TUNING_LOUDSAMPLES_H
