// The part of CUDA's driver API that qopt uses, so that no toolkit is needed.

#ifndef QOPT_LIB_RUNTIME_CUDA_DRIVERAPI_H
#define QOPT_LIB_RUNTIME_CUDA_DRIVERAPI_H

#include <cstddef>
#include <cstdint>

namespace qopt::runtime::cuda {

using Status = int;
/// A context, module, function, stream, event or graph.
using Handle = void *;
/// Of the GPU's memory or the host's; the driver tells them apart.
using Address = unsigned long long;

constexpr Status kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100,
                 kInvalidDevice = 101, kUnsupportedPtxVersion = 222;
constexpr Status kStubLibrary = 34, kInsufficientDriver = 35,
                 kDriverMismatch = 803, kCompatUnsupported = 804;
// Attributes of a device.
constexpr int kClockKhz = 13, kMultiprocessors = 16, kMemoryClockKhz = 36,
              kMemoryBusBits = 37, kCapabilityMajor = 75, kCapabilityMinor = 76;
// Attributes of a pointer, and values of the first.
constexpr int kMemoryType = 2, kDeviceOrdinal = 9;
constexpr unsigned kPinnedMemory = 1, kDeviceMemory = 2;
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;
constexpr int kMaxDynamicSharedBytes = 8;
constexpr unsigned kNonBlockingStream = 1, kUntimedEvent = 2;
constexpr int kThreadLocalCapture = 1;
constexpr int kProgrammaticSerialization = 6;
// For tensor maps.
constexpr int kBytes = 0, kTf32 = 11, kPromoteTo128Bytes = 2;

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned numAttributes;
};

struct alignas(64) TensorMap {
  char opaque[128];
};

// The newest of these came with CUDA 11.4.
#define QOPT_FOR_EACH_DRIVER_FUNCTION(DO)                                      \
  DO(cuCtxPopCurrent_v2, Handle *)                                             \
  DO(cuCtxPushCurrent_v2, Handle)                                              \
  DO(cuDeviceGet, int *, int)                                                  \
  DO(cuDeviceGetAttribute, int *, int, int)                                    \
  DO(cuDeviceGetName, char *, int, int)                                        \
  DO(cuDevicePrimaryCtxRetain, Handle *, int)                                  \
  DO(cuDriverGetVersion, int *)                                                \
  DO(cuEventCreate, Handle *, unsigned)                                        \
  DO(cuEventDestroy_v2, Handle)                                                \
  DO(cuEventElapsedTime, float *, Handle, Handle)                              \
  DO(cuEventRecord, Handle, Handle)                                            \
  DO(cuEventSynchronize, Handle)                                               \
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
  DO(cuMemAllocHost_v2, void **, size_t)                                       \
  DO(cuMemFree_v2, Address)                                                    \
  DO(cuMemFreeHost, void *)                                                    \
  DO(cuMemcpyAsync, Address, Address, size_t, Handle)                          \
  DO(cuModuleGetFunction, Handle *, Handle, const char *)                      \
  DO(cuModuleLoadDataEx, Handle *, const void *, unsigned, int *, void **)     \
  DO(cuModuleUnload, Handle)                                                   \
  DO(cuPointerGetAttributes, unsigned, int *, void **, Address)                \
  DO(cuStreamBeginCapture_v2, Handle, int)                                     \
  DO(cuStreamCreate, Handle *, unsigned)                                       \
  DO(cuStreamDestroy_v2, Handle)                                               \
  DO(cuStreamEndCapture, Handle, Handle *)                                     \
  DO(cuStreamSynchronize, Handle)                                              \
  DO(cuStreamWaitEvent, Handle, Handle, unsigned)

// These came by CUDA 12.0, and only code for sm_90 or later calls them.
#define QOPT_FOR_EACH_NEWER_DRIVER_FUNCTION(DO)                                \
  DO(cuLaunchKernelEx, const LaunchConfig *, Handle, void **, void **)         \
  DO(cuTensorMapEncodeIm2col, TensorMap *, int, uint32_t, Address,             \
     const uint64_t *, const uint64_t *, const int *, const int *, uint32_t,   \
     uint32_t, const uint32_t *, int, int, int, int)                           \
  DO(cuTensorMapEncodeTiled, TensorMap *, int, uint32_t, Address,              \
     const uint64_t *, const uint64_t *, const uint32_t *, const uint32_t *,   \
     int, int, int, int)

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_DRIVERAPI_H
