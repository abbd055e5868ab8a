// Keeps as few layers in float as the user's accuracy goal needs.

#ifndef QOPT_LIB_DRIVER_MEETGOAL_H
#define QOPT_LIB_DRIVER_MEETGOAL_H

#include "lib/driver/Judge.h"
#include "lib/driver/Report.h"
#include "lib/driver/Settings.h"

namespace qopt {

struct GoalContext {
  const Settings &settings;
  /// From the balanced model to the finished one.
  const PipelineBuilder &round;
  const SampleStore &calibration;
  const Judge &judge;
  /// Covers all else that a trial's figures depend on.
  std::string fingerprint;
  std::chrono::steady_clock::time_point start;
};

/// Sets `fallback` on the chosen layers of the evaluator's model.
mlir::FailureOr<Report::Tuning> meetGoal(Evaluator &evaluator,
                                         const GoalContext &context);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_MEETGOAL_H
