// Recognizes the activations that oneDNN has as post-ops.

#ifndef QOPT_PASSES_LOWER_ACTIVATIONS_H
#define QOPT_PASSES_LOWER_ACTIVATIONS_H

#include "dialects/kernel/KernelOps.h"

namespace qopt::lower {

struct ActivationMatch {
  kernel::Activation kind;
  float alpha = 0, beta = 0;
};

/// The activation that scalar ops compute as `y` from `x`, the argument of
/// their block. The order of their sums and products does not matter.
std::optional<ActivationMatch> matchActivation(mlir::BlockArgument x,
                                               mlir::Value y);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_ACTIVATIONS_H
