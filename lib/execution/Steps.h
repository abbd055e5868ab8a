// The steps of a lowered model, for a profile.

#ifndef QOPT_LIB_EXECUTION_STEPS_H
#define QOPT_LIB_EXECUTION_STEPS_H

#include "passes/cpu/Tasks.h"

namespace qopt {

struct ModelStep {
  /// The source layer's name.
  std::string layer;
  /// Empty for a kernel that the runtime chooses.
  std::string implementation;
  Work work;
};

/// Makes `entry`, a list of tasks and kernels, call the observer with the
/// number of each step as it starts, and with their count at the end.
std::vector<ModelStep> markSteps(mlir::func::FuncOp entry);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_STEPS_H
