// Measures quantized models against the float one.

#ifndef QOPT_LIB_TUNING_JUDGE_H
#define QOPT_LIB_TUNING_JUDGE_H

#include "lib/tuning/Calibrate.h"
#include "lib/tuning/Evaluator.h"
#include "lib/tuning/Vocabulary.h"

namespace qopt {

class Judge {
public:
  explicit Judge(const Scorer &scorer) : scorer(scorer) {}

  /// Once `samples` are complete, and before anything is measured. `set` is
  /// what errors call them.
  mlir::LogicalResult learnFrom(mlir::ModuleOp floatModel, llvm::StringRef set);

  mlir::FailureOr<Figures> measure(mlir::ModuleOp model) const;

  SampleStore samples;
  /// For `Tally::addSeen`, where they have the shapes of some of `samples`.
  llvm::ArrayRef<Reference> seen;
  /// Or else calibration has seen the samples, so a wider margin is left.
  bool isHeldOut = true;
  /// As `Tally` takes it.
  llvm::SmallVector<bool> isJudged;
  std::optional<Vocabulary> vocabulary;
  Figures floatFigures;
  /// The mean square of each output of the float model.
  std::vector<double> outputPowers;

private:
  const Scorer &scorer;
  /// The float model's outputs, in the place of inputs.
  SampleStore expected;
  std::vector<size_t> expectedAt;
};

/// On samples that it has.
mlir::FailureOr<Figures>
measureOn(llvm::ArrayRef<Reference> references, mlir::ModuleOp model,
          const std::optional<Vocabulary> &vocabulary = std::nullopt);

/// For a model that may yet be saved as ONNX. The verdict is on the worse of
/// the two forms.
mlir::FailureOr<Figures> measureWithExport(
    mlir::ModuleOp model,
    llvm::function_ref<mlir::FailureOr<Figures>(mlir::ModuleOp)> measure);

/// The median milliseconds of a run.
mlir::FailureOr<double> measureLatency(mlir::ModuleOp model,
                                       llvm::ArrayRef<Tensor> inputs);

} // namespace qopt

#endif // QOPT_LIB_TUNING_JUDGE_H
