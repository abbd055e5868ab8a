// Between two layers with no activation, a channel's sign is free to choose.

#ifndef QOPT_PASSES_QUANTIZE_FLIPCHANNELS_H
#define QOPT_PASSES_QUANTIZE_FLIPCHANNELS_H

#include "passes/quantize/ChannelFlow.h"

namespace qopt {

/// Negates the channels that reach further below 0 than above it, so that all
/// fit one zero point better. `flow` is out of date afterwards.
void flipChannels(const ChannelFlow &flow);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_FLIPCHANNELS_H
