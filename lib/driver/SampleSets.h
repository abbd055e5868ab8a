// Divides the user's samples between calibration and the judge.

#ifndef QOPT_LIB_DRIVER_SAMPLESETS_H
#define QOPT_LIB_DRIVER_SAMPLESETS_H

#include "lib/driver/QuantizeModel.h"
#include "lib/tuning/Judge.h"
#include "lib/tuning/LoudSamples.h"

namespace qopt {

class SampleSets {
public:
  /// `model` has been through qopt-prepare.
  SampleSets(mlir::ModuleOp model, const QuantizationData &data,
             const Settings &settings, Report &report);

  /// Reads the calibration samples. Even with no goal, they go to `kept` if
  /// they will be `rerun`.
  mlir::FailureOr<CalibrationTable> calibrate(bool rerun);
  /// Once the model has its ranges. For a goal, it adds the score outputs.
  mlir::LogicalResult prepareJudge();

  /// On the judge's samples, or else on the references.
  mlir::FailureOr<Figures> measure(mlir::ModuleOp rounded) const;
  bool canMeasure() const {
    return !judge.samples.empty() || !references.empty();
  }

  /// Enough for any statistic, in a temporary file of bounded size.
  static constexpr size_t kKeptBatches = 512;

  /// What a configuration needs to calibrate in the same way.
  int holdOut;
  bool addsHeadroom;

  SampleStore kept{kKeptBatches};
  std::vector<Reference> references;
  Judge judge;

private:
  bool dropStraySamples(const PeakMeter &peaks);
  using Calibrator =
      llvm::function_ref<mlir::FailureOr<Calibration>(BatchSource &)>;
  mlir::LogicalResult clipStrayBatches(Calibration &calibration,
                                       Calibrator calibrateOn);
  bool isJudgeBounded() const;
  void chooseJudgedOutputs();

  mlir::ModuleOp model;
  mlir::MLIRContext *context;
  const QuantizationData &data;
  const Settings &settings;
  Report &report;
  /// Or else the default goal makes do with the samples that there are.
  bool needsHeldOut;
  int64_t numSamplesRead = 0;
};

} // namespace qopt

#endif // QOPT_LIB_DRIVER_SAMPLESETS_H
