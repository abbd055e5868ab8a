// The steps of `--effort thorough`. They annotate a balanced float model, for
// qopt-quantize to read.

#ifndef QOPT_LIB_TUNING_REFINE_H
#define QOPT_LIB_TUNING_REFINE_H

#include "lib/calibration/Table.h"
#include "lib/tuning/Evaluator.h"

namespace qopt {

/// Gives `qnn.chosen_range` to each 8-bit tensor whose recipe leaves the method
/// open. `table` is of the evaluator's model, with distributions.
mlir::LogicalResult chooseRanges(Evaluator &evaluator,
                                 const SampleStore &samples,
                                 const CalibrationTable &table);

/// Gives `qnn.rounded` to each layer whose recipe asks for GPTQ.
mlir::LogicalResult roundWeights(Evaluator &evaluator,
                                 const SampleStore &samples);

} // namespace qopt

#endif // QOPT_LIB_TUNING_REFINE_H
