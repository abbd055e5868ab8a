// Chooses scales, and rounds the weights and bias of one layer.

#ifndef QOPT_PASSES_QUANTIZE_WEIGHTS_H
#define QOPT_PASSES_QUANTIZE_WEIGHTS_H

#include "dialects/qnn/QnnInterfaces.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Filter.h"

namespace qopt {

/// The products get one half of the 32-bit range, and the bias the other.
constexpr double kHalfRange = 0x1p30 - 0x1p8;

/// Covers a finite `range`, and holds 0 exactly.
qnn::QuantParams chooseActivationParams(qnn::RealRange range,
                                        const qnn::Recipe &recipe = {});

/// Signed, with `magnitude` at the largest value of `bits`, on both sides.
qnn::QuantParams getSymmetricParams(double magnitude, int bits);

/// The least power of two that is no finer than `scale`.
double raiseToPowerOfTwo(double scale);

/// The real values that a type with one scale can stand for.
qnn::RealRange getHeldRange(const qnn::QuantParams &params);

struct QuantizedWeights {
  qnn::QuantParams params;
  mlir::ElementsAttr values;
  /// What rounding adds to each output channel on average, if that is known.
  std::vector<float> meanErrors;
};

/// Signed, as the layer's recipe says, on scales coarse enough that neither
/// the accumulator nor `bias`, which has one entry per channel, can overflow.
/// `inputMeans` has one entry per input channel, or none.
QuantizedWeights quantizeWeights(qnn::ContractionOpInterface layer,
                                 llvm::ArrayRef<float> bias, double inputScale,
                                 llvm::ArrayRef<float> inputMeans = {});

/// For a layer that computes in float: 8 bits over their full range, with a
/// scale for each channel.
QuantizedWeights quantizeWeightsAlone(qnn::ContractionOpInterface layer,
                                      llvm::ArrayRef<float> inputMeans);

/// Whether paired weights must keep within `kMaxPairSum`.
bool limitsPairs(const qnn::Recipe &recipe);
/// Which of them, in a layer with filters.
Pairs findLimitedPairs(qnn::ContractionOpInterface layer,
                       const qnn::Recipe &recipe);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_WEIGHTS_H
