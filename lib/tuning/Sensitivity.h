// Estimates each layer's share of the noise at the outputs, from gradients.

#ifndef QOPT_LIB_TUNING_SENSITIVITY_H
#define QOPT_LIB_TUNING_SENSITIVITY_H

#include "lib/tuning/Layers.h"

namespace qopt {

struct SensitivityJob {
  /// The first decides the shapes, and is not empty.
  llvm::ArrayRef<const SampleStore *> samples;
  /// The mean square of each output's elements. Those with 0 are left out.
  llvm::ArrayRef<double> outputPowers;
  /// Called before each run, and may stop the work. May be null.
  const std::function<llvm::Error()> &poll;
};

/// The size of the random signs that make noise at `output` relative to its
/// `power`, or none if it does not count. Moves `output` in front of a cast
/// from floats, where its gradient starts.
std::optional<float> prepareForSeed(mlir::OpOperand &output, double power);

/// For each of `layers`, the noise that it alone would add to the outputs of
/// the balanced float `model`, relative to their power and summed over them.
/// Only the input forms in its `costs` are told apart from int8.
mlir::FailureOr<std::vector<LayerNoise>>
estimateSensitivity(mlir::ModuleOp model, llvm::ArrayRef<Layer> layers,
                    llvm::ArrayRef<LayerCosts> costs,
                    const SensitivityJob &job);

} // namespace qopt

#endif // QOPT_LIB_TUNING_SENSITIVITY_H
