// Measures quantized models against the float one.

#ifndef QOPT_LIB_DRIVER_JUDGE_H
#define QOPT_LIB_DRIVER_JUDGE_H

#include "lib/driver/Calibrate.h"
#include "lib/tuning/Evaluator.h"
#include "lib/tuning/Figures.h"

namespace qopt {

/// On samples that calibration has not seen.
class Judge {
public:
  explicit Judge(const Scorer &scorer) : scorer(scorer) {}

  /// Once `samples` are complete, and before anything is measured.
  mlir::LogicalResult learnFrom(mlir::ModuleOp floatModel);

  mlir::FailureOr<Figures> measure(mlir::ModuleOp model) const;
  mlir::FailureOr<Figures> measureInStages(Evaluator &evaluator,
                                           const Variant &variant) const;

  SampleStore samples;
  Figures floatFigures;

private:
  llvm::Error count(Tally &tally, size_t position,
                    std::vector<Tensor> outputs) const;

  const Scorer &scorer;
  /// The float model's outputs, in the place of inputs.
  SampleStore expected;
  std::vector<size_t> expectedAt;
};

/// On samples that it has.
mlir::FailureOr<Figures> measureOn(llvm::ArrayRef<Reference> references,
                                   mlir::ModuleOp model);

/// The median milliseconds of a run.
mlir::FailureOr<double> measureLatency(mlir::ModuleOp model,
                                       llvm::ArrayRef<Tensor> inputs);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_JUDGE_H
