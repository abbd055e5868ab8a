// One launch of a kernel.

#ifndef QOPT_LIB_RUNTIME_CUDA_LAUNCH_H
#define QOPT_LIB_RUNTIME_CUDA_LAUNCH_H

#include "lib/runtime/Abi.h"
#include "lib/runtime/cuda/Device.h"

#include <vector>

namespace qopt::runtime::cuda {

/// With open shapes, `blocks`, offsets, and a tensor map's sizes and strides
/// may be `-1 - p` for entry `p` of the list of sizes.
struct Launch {
  const char *kernel;
  int64_t blocks;
  unsigned threads, sharedBytes;
  std::vector<DeviceAddress> arguments;
  const char *layer = "", *choice = "";
  LaunchDetails details = {};
};

/// What the numbers of a launch refer to, in one run.
struct Bindings {
  bool operator==(const Bindings &other) const {
    return buffers == other.buffers && sizes == other.sizes;
  }
  int64_t evaluate(int64_t number) const {
    return number < 0 ? sizes[-1 - number] : number;
  }
  Address resolve(DeviceAddress address) const {
    return (address.buffer < 0 ? 0 : buffers[address.buffer]) +
           evaluate(address.offset);
  }

  std::vector<Address> buffers;
  /// Empty if shapes are fixed.
  std::vector<int64_t> sizes;
};

/// How much of the list of sizes `launch` refers to.
int64_t countSizes(const Launch &launch);

/// On the current device. With `followsOwn`, the work before it in `stream` is
/// another launch of the model. Gives false if there was nothing to do.
bool start(const Launch &launch, Handle function, const Bindings &bindings,
           Handle stream, bool followsOwn);

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_LAUNCH_H
