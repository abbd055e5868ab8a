// Multiplies the channels of weights, constants and tensors by factors.

#ifndef QOPT_PASSES_QUANTIZE_RESCALE_H
#define QOPT_PASSES_QUANTIZE_RESCALE_H

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"

namespace qopt {

/// Multiplies each weight by the factor of the channel that it reads, and by
/// that of the channel that it writes. Either list may be empty. The weights
/// have their filters first and their input channels last.
void scaleWeights(qnn::ContractionOpInterface layer,
                  llvm::ArrayRef<float> inputFactors,
                  llvm::ArrayRef<float> outputFactors = {});

/// Replaces a constant that varies along its last axis at most.
void scaleConstant(mlir::OpOperand &constant, llvm::ArrayRef<float> factors);

/// A multiply of `input` along its last axis, which no op reads yet.
mlir::Value multiplyChannels(mlir::Value input, llvm::ArrayRef<float> factors,
                             qnn::RealRange range);

std::vector<float> invertFactors(llvm::ArrayRef<float> factors);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_RESCALE_H
