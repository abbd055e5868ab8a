// The whole job of qopt-quantize, apart from its files.

#ifndef QOPT_LIB_DRIVER_QUANTIZEMODEL_H
#define QOPT_LIB_DRIVER_QUANTIZEMODEL_H

#include "lib/calibration/Table.h"
#include "lib/data/Samples.h"
#include "lib/driver/Report.h"
#include "passes/quantize/Scheme.h"

namespace qopt {

struct QuantizeOptions {
  unsigned sliceStep = 0;
  bool fullRangeWeights = false;
  Scheme scheme = Scheme::Affine;
  /// Leaves the model as qopt-to-qdq does, and measures that form.
  bool forOnnx = false;
};

/// Quantizes `model` in place. `table` is filled from `samples` or, if that is
/// null, read. A model that is already quantized keeps its scales, and needs
/// neither. Frees the float weights, so no other IR may share the context.
mlir::FailureOr<Report> quantizeModel(mlir::ModuleOp model,
                                      SampleStream *samples,
                                      std::optional<CalibrationTable> &table,
                                      const QuantizeOptions &options);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_QUANTIZEMODEL_H
