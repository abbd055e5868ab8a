// Chooses scales, and rounds the weights and bias of one layer.

#ifndef QOPT_PASSES_QUANTIZE_WEIGHTS_H
#define QOPT_PASSES_QUANTIZE_WEIGHTS_H

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnInterfaces.h"
#include "passes/quantize/Scheme.h"

namespace qopt {

/// 8 bits that cover a finite `range`, and hold 0 exactly.
qnn::QuantParams chooseActivationParams(qnn::RealRange range, Scheme scheme);

struct QuantizedWeights {
  qnn::QuantParams params;
  mlir::ElementsAttr values;
};

/// Signed 8 bits with a scale per output channel, coarse enough that neither
/// the accumulator nor `bias`, which has one entry per channel, can overflow.
QuantizedWeights quantizeWeights(qnn::ContractionOpInterface layer,
                                 llvm::ArrayRef<float> bias, double inputScale,
                                 bool fullRange, Scheme scheme);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_WEIGHTS_H
