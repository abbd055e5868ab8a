// Takes a prepared float model through calibration, tuning and rounding.

#ifndef QOPT_LIB_DRIVER_QUANTIZATIONJOB_H
#define QOPT_LIB_DRIVER_QUANTIZATIONJOB_H

#include "lib/calibration/Version1.h"
#include "lib/driver/QuantizeModel.h"

namespace qopt {

/// Quantizes `model` in place. Without samples, `table` is the user's; with
/// them, it receives the new one.
mlir::LogicalResult
runQuantizationJob(mlir::ModuleOp model, const QuantizationData &data,
                   const Settings &settings, SavedForm form,
                   llvm::ArrayRef<Version1Graph> version1Graphs,
                   std::optional<CalibrationTable> &table,
                   Quantization &result);

/// Counting multiply-adds takes static shapes, which `inputs` supply if given.
mlir::LogicalResult describeQuantized(mlir::ModuleOp model,
                                      llvm::ArrayRef<Tensor> inputs,
                                      Report &report);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_QUANTIZATIONJOB_H
