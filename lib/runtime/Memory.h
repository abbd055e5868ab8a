// Memory that is aligned for vector code.

#ifndef QOPT_LIB_RUNTIME_MEMORY_H
#define QOPT_LIB_RUNTIME_MEMORY_H

#include "lib/runtime/Abi.h"

#include <cstdlib>
#include <memory>
#include <sys/mman.h>

namespace qopt::runtime {

struct FreeDeleter {
  void operator()(void *memory) const { std::free(memory); }
};
using AlignedMemory = std::unique_ptr<void, FreeDeleter>;

/// Null if there is not enough memory.
inline AlignedMemory allocateAligned(size_t bytes) {
  return AlignedMemory(
      std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment));
}

/// Likewise, but on huge pages if it is large and the system has them.
inline AlignedMemory allocateOnHugePages(size_t bytes) {
  constexpr size_t kPage = 2 << 20;
  if (bytes < kPage / 4 || bytes > SIZE_MAX - kPage)
    return allocateAligned(bytes);
  bytes = (bytes + kPage - 1) / kPage * kPage;
  AlignedMemory memory(std::aligned_alloc(kPage, bytes));
  if (memory)
    madvise(memory.get(), bytes, MADV_HUGEPAGE);
  return memory;
}

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_MEMORY_H
