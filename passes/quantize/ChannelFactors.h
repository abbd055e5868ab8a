// Chooses how far to raise each channel.

#ifndef QOPT_PASSES_QUANTIZE_CHANNELFACTORS_H
#define QOPT_PASSES_QUANTIZE_CHANNELFACTORS_H

#include "passes/quantize/ChannelFlow.h"

namespace qopt {

/// One factor of at least 1 for each class. Layers that share channels change
/// only if that divides their predicted noise by `minGain`.
std::vector<float> chooseFactors(const ChannelFlow &flow,
                                 const QuantizationPlan &plan, double minGain);

/// `range`, grown to hold the channels of `map` that are raised.
qnn::RealRange coverRaised(qnn::RealRange range, const ChannelMap &map,
                           const ChannelFlow &flow,
                           llvm::ArrayRef<float> factors);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_CHANNELFACTORS_H
