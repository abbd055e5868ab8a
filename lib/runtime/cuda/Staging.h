// Copies between the host's buffers and the GPU, through pinned memory.

#ifndef QOPT_LIB_RUNTIME_CUDA_STAGING_H
#define QOPT_LIB_RUNTIME_CUDA_STAGING_H

#include "lib/runtime/cuda/Device.h"

namespace qopt::runtime::cuda {

/// For one input or output. Memory that is pinned already is copied directly.
class Staging {
public:
  void upload(Address to, const void *from, size_t bytes, Handle stream);
  void startDownload(void *to, Address from, size_t bytes, Handle stream);
  /// Once `stream` has done its work.
  void finishDownload();

private:
  char *reserve(size_t bytes);

  Owned<void *, &Driver::cuMemFreeHost> pinned;
  size_t capacity = 0;
  /// Where the pinned bytes have yet to go, or null.
  void *target = nullptr;
  size_t targetBytes = 0;
};

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_STAGING_H
