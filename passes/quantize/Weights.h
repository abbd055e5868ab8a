// Chooses scales, and rounds the weights and bias of one layer.

#ifndef QOPT_PASSES_QUANTIZE_WEIGHTS_H
#define QOPT_PASSES_QUANTIZE_WEIGHTS_H

#include "dialects/qnn/QnnInterfaces.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Scheme.h"

namespace qopt {

/// Covers a finite `range`, and holds 0 exactly. The recipe overrides the
/// scheme.
qnn::QuantParams chooseActivationParams(qnn::RealRange range, Scheme scheme,
                                        const qnn::Recipe &recipe = {});

/// Signed, with `magnitude` at the largest value of `bits`, on both sides.
qnn::QuantParams getSymmetricParams(double magnitude, int bits);

struct QuantizedWeights {
  qnn::QuantParams params;
  mlir::ElementsAttr values;
};

/// Signed, as the layer's recipe says, on scales coarse enough that neither
/// the accumulator nor `bias`, which has one entry per channel, can overflow.
QuantizedWeights quantizeWeights(qnn::ContractionOpInterface layer,
                                 llvm::ArrayRef<float> bias, double inputScale,
                                 bool fullRange, Scheme scheme);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_WEIGHTS_H
