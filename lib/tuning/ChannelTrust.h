// Decides by measurement whether equalization may rely on each channel's own
// range. That costs nothing at run time, but risks clipping.

#ifndef QOPT_LIB_TUNING_CHANNELTRUST_H
#define QOPT_LIB_TUNING_CHANNELTRUST_H

#include "lib/tuning/Evaluator.h"
#include "lib/tuning/Search.h"

namespace qopt {

bool hasGroupedLayer(mlir::ModuleOp model);

/// Sets `trust_channels` for the whole model.
mlir::LogicalResult setChannelTrust(mlir::ModuleOp model, bool trusts);

/// Whether the calibrated `model` is clearly more accurate with that key, once
/// `quantize` has run, or no worse if it is too noisy to tell. It is false if
/// the model assures `enough` without it.
mlir::FailureOr<bool> gainsFromTrust(
    mlir::ModuleOp model, const PipelineBuilder &quantize,
    llvm::function_ref<mlir::FailureOr<Figures>(mlir::ModuleOp)> measure,
    const std::optional<Goal> &enough);

} // namespace qopt

#endif // QOPT_LIB_TUNING_CHANNELTRUST_H
