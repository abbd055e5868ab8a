// The kernels of the onednn target.

#ifndef QOPT_LIB_RUNTIME_ONEDNN_KERNELS_H
#define QOPT_LIB_RUNTIME_ONEDNN_KERNELS_H

#include "lib/runtime/Kernel.h"

namespace qopt::runtime {

std::unique_ptr<Kernel> createConv(const ConvDescriptor &conv,
                                   const ConvConstants &constants);
/// For a layer whose first axis alone is open.
std::unique_ptr<Kernel> createPiecewiseConv(const ConvDescriptor &conv,
                                            const ConvConstants &constants);
std::unique_ptr<Kernel> createMatMul(const MatMulDescriptor &product);

/// Makes a kernel whose results are plain int32 sums exact at any size.
std::unique_ptr<Kernel> withExactSums(std::unique_ptr<Kernel> kernel,
                                      const ConvDescriptor &conv,
                                      const ConvConstants &constants);
std::unique_ptr<Kernel> withExactSums(std::unique_ptr<Kernel> kernel,
                                      const MatMulDescriptor &product);

/// Follows a float kernel with the sum and the clamp of `conv`.
std::unique_ptr<Kernel> withFloatEpilogue(std::unique_ptr<Kernel> kernel,
                                          const ConvDescriptor &conv);

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_ONEDNN_KERNELS_H
