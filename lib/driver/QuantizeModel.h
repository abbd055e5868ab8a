// The whole job of quantizing, apart from the files that it writes.

#ifndef QOPT_LIB_DRIVER_QUANTIZEMODEL_H
#define QOPT_LIB_DRIVER_QUANTIZEMODEL_H

#include "lib/calibration/Table.h"
#include "lib/driver/Report.h"
#include "lib/driver/Settings.h"

namespace qopt {

struct Quantization {
  /// Writes the new table, if there is one and `settings` name a file for it.
  mlir::LogicalResult saveTable(mlir::MLIRContext *context,
                                const Settings &settings) const;

  Report report;
  std::optional<CalibrationTable> newTable;
};

/// Quantizes `model` in place, from `samples` or, if that is null, from the
/// table of `settings`. A model that is already quantized keeps its scales, and
/// needs neither. With `forOnnx`, it leaves the model as qopt-to-qdq does, and
/// measures that form. Frees the float weights, so no other IR may share the
/// context.
mlir::FailureOr<Quantization> quantizeModel(mlir::ModuleOp model,
                                            BatchSource *samples,
                                            const Settings &settings,
                                            bool forOnnx);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_QUANTIZEMODEL_H
