// Runs a float model over samples and records the range of each tensor.

#ifndef QOPT_LIB_TUNING_CALIBRATE_H
#define QOPT_LIB_TUNING_CALIBRATE_H

#include "lib/calibration/Observers.h"
#include "lib/calibration/Table.h"
#include "lib/data/Samples.h"
#include "lib/tuning/Silence.h"

namespace qopt {

/// A batch with the float model's results, to measure the int8 model against.
struct Reference {
  Batch batch;
  std::vector<Tensor> outputs;
};

struct Calibration {
  CalibrationTable table;
  /// The first few batches only, so that memory does not grow with the data.
  std::vector<Reference> references;
  int64_t numReferenceSamples = 0;
  SilenceMeter silence;
  /// The indices of the few batches that are far louder than all the others at
  /// the input of some layer.
  llvm::DenseSet<int64_t> strayBatches;
};

/// What to record: enough for the model's recipes, or for any others too, or
/// only ranges and distributions.
enum class Detail : uint8_t { Needed, All, Distributions };

/// As in "calibration sample 7 ('cat.jpg')".
std::string describeSample(const Batch &batch, int64_t row,
                           llvm::StringRef set = "calibration");

/// The row of axis 0 that holds the first NaN, if any.
std::optional<int64_t> findNaN(const Tensor &tensor);
/// Refuses NaN.
mlir::LogicalResult checkInputs(mlir::MLIRContext *context, const Batch &batch,
                                llvm::ArrayRef<TensorSpec> specs,
                                llvm::StringRef set = "calibration");

/// `model` has been through qopt-prepare. `headroom` stands for that key where
/// a recipe lacks it.
mlir::FailureOr<Calibration> calibrate(mlir::ModuleOp model,
                                       BatchSource &samples, Detail detail,
                                       const Observers &observers = {},
                                       bool headroom = false);

} // namespace qopt

#endif // QOPT_LIB_TUNING_CALIBRATE_H
