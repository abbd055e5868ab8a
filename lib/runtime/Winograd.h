// An exact int8 3x3 convolution for AVX2 processors without VNNI.

#ifndef QOPT_LIB_RUNTIME_WINOGRAD_H
#define QOPT_LIB_RUNTIME_WINOGRAD_H

#include "lib/runtime/Context.h"

namespace qopt::runtime {

/// Null if the layer is of another kind, or too small to gain. The caller has
/// checked that the processor has AVX2.
std::unique_ptr<Kernel> createWinogradConv(const ConvDescriptor &conv,
                                           const int8_t *weights,
                                           const float *scales,
                                           const float *bias);

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_WINOGRAD_H
