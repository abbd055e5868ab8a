// The runtime's own kernel for 3x3 convolutions.

#ifndef QOPT_LIB_RUNTIME_WINOGRAD_WINOGRAD_H
#define QOPT_LIB_RUNTIME_WINOGRAD_WINOGRAD_H

#include "lib/runtime/Kernel.h"

namespace qopt::runtime {

/// An exact int8 3x3 convolution for processors that have AVX2, as the caller
/// has checked, and no VNNI. Null if the layer is of another kind, or too small
/// to gain.
std::unique_ptr<Kernel> createWinogradConv(const ConvDescriptor &conv,
                                           const ConvConstants &constants);

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_WINOGRAD_WINOGRAD_H
