// Predicts a layer's rounding noise from calibration alone.

#ifndef QOPT_PASSES_QUANTIZE_PREDICTNOISE_H
#define QOPT_PASSES_QUANTIZE_PREDICTNOISE_H

#include "dialects/qnn/QnnInterfaces.h"

namespace qopt {

/// The noise in the layer's result relative to its variance, with the input's
/// channels taken as independent. The operands have the bits of their recipes,
/// but at least `leastBits`. Nothing unless the layer has filters, and its
/// input has `qnn.channels`.
std::optional<double> predictNoise(qnn::ContractionOpInterface layer,
                                   int leastBits = 0);

/// The noise of the layer in float with 8-bit weights, over that of the layer
/// as its recipe quantizes it. Nothing in the same cases.
std::optional<double> predictWeightOnlyShare(qnn::ContractionOpInterface layer);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_PREDICTNOISE_H
