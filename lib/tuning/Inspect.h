// Measures where in a model the noise of quantization comes from.

#ifndef QOPT_LIB_TUNING_INSPECT_H
#define QOPT_LIB_TUNING_INSPECT_H

#include "dialects/qnn/Annotations.h"
#include "lib/tuning/Layers.h"

namespace qopt {

struct LayerFindings {
  std::string name, kind, floatReason;
  /// 0 in float. An embedding has only weights, and a float layer may too.
  int inputBits = 0, weightBits = 0;
  Precision precision = Precision::Int8;
  double multiplyAddShare = 0;
  /// The relative noise at the outputs when it alone is rounded.
  double outputNoise = 0;
  /// At its result: with it alone rounded, and in the finished model.
  std::optional<double> ownSqnrDb, accumulatedSqnrDb;

  /// Of its input in the float model, in equal bins over `span`. Exact zeros
  /// are left out.
  std::vector<uint64_t> histogram;
  qnn::RealRange span = {0, 0};
  /// What its input's type holds, and the share of the values beyond that.
  std::optional<qnn::RealRange> held;
  double clippedShare = 0;
};

/// The worst layers come first.
mlir::FailureOr<std::vector<LayerFindings>>
inspectLayers(Evaluator &evaluator, const PipelineBuilder &round,
              const SampleStore &samples);

} // namespace qopt

#endif // QOPT_LIB_TUNING_INSPECT_H
