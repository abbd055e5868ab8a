// An ordinary sample can excite a model's inner tensors many times as much as
// all the others do, and so coarsen their scales. Often the outputs do not
// depend on how high those values go, and they are better clipped.

#ifndef QOPT_LIB_TUNING_STRAYBATCHES_H
#define QOPT_LIB_TUNING_STRAYBATCHES_H

#include "lib/tuning/Calibrate.h"

namespace qopt {

/// At most one batch in this many is a stray.
constexpr size_t kBatchesPerStray = 20;

/// Follows the peaks of one tensor.
class StrayMeter {
public:
  void add(int64_t batch, double peak);
  /// The few batches that a wide gap parts from all the others.
  llvm::SmallVector<int64_t> findStrays() const;

private:
  /// Peaks with their batches, in descending order.
  llvm::SmallVector<std::pair<double, int64_t>, 0> loudest;
  size_t numBatches = 0;
};

/// Whether the float `model` still gives about the right outputs for each of
/// `strays`, once its tensors are clipped to the ranges of `others`. If so, the
/// strays join the references of `others`.
mlir::FailureOr<bool> admitIfHarmless(mlir::ModuleOp model,
                                      std::vector<Batch> strays,
                                      Calibration &others);

} // namespace qopt

#endif // QOPT_LIB_TUNING_STRAYBATCHES_H
