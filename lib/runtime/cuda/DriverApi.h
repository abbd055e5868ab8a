// The part of CUDA's driver API that qopt uses, so that no toolkit is needed.

#ifndef QOPT_LIB_RUNTIME_CUDA_DRIVERAPI_H
#define QOPT_LIB_RUNTIME_CUDA_DRIVERAPI_H

#include <cstddef>

namespace qopt::runtime::cuda {

using Status = int;
/// A context, module, function, stream or graph.
using Handle = void *;
/// Of the GPU's memory or the host's; the driver tells them apart.
using Address = unsigned long long;

constexpr Status kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100,
                 kUnsupportedPtxVersion = 222;
constexpr Status kStubLibrary = 34, kInsufficientDriver = 35,
                 kDriverMismatch = 803, kCompatUnsupported = 804;
constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;
constexpr int kMaxDynamicSharedBytes = 8;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kThreadLocalCapture = 1;

// The newest of these came with CUDA 11.4.
#define QOPT_FOR_EACH_DRIVER_FUNCTION(DO)                                      \
  DO(cuCtxPopCurrent_v2, Handle *)                                             \
  DO(cuCtxPushCurrent_v2, Handle)                                              \
  DO(cuDeviceGet, int *, int)                                                  \
  DO(cuDeviceGetAttribute, int *, int, int)                                    \
  DO(cuDeviceGetName, char *, int, int)                                        \
  DO(cuDevicePrimaryCtxRetain, Handle *, int)                                  \
  DO(cuFuncSetAttribute, Handle, int, int)                                     \
  DO(cuGetErrorString, Status, const char **)                                  \
  DO(cuGraphDestroy, Handle)                                                   \
  DO(cuGraphExecDestroy, Handle)                                               \
  DO(cuGraphInstantiateWithFlags, Handle *, Handle, unsigned long long)        \
  DO(cuGraphLaunch, Handle, Handle)                                            \
  DO(cuInit, unsigned)                                                         \
  DO(cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, \
     unsigned, unsigned, Handle, void **, void **)                             \
  DO(cuMemAlloc_v2, Address *, size_t)                                         \
  DO(cuMemFree_v2, Address)                                                    \
  DO(cuMemcpyAsync, Address, Address, size_t, Handle)                          \
  DO(cuModuleGetFunction, Handle *, Handle, const char *)                      \
  DO(cuModuleLoadDataEx, Handle *, const void *, unsigned, int *, void **)     \
  DO(cuModuleUnload, Handle)                                                   \
  DO(cuStreamBeginCapture_v2, Handle, int)                                     \
  DO(cuStreamCreate, Handle *, unsigned)                                       \
  DO(cuStreamDestroy_v2, Handle)                                               \
  DO(cuStreamEndCapture, Handle, Handle *)                                     \
  DO(cuStreamSynchronize, Handle)

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_DRIVERAPI_H
