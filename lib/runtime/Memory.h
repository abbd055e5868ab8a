// Memory that is aligned for vector code.

#ifndef QOPT_LIB_RUNTIME_MEMORY_H
#define QOPT_LIB_RUNTIME_MEMORY_H

#include "lib/runtime/Abi.h"

#include <cstdlib>
#include <memory>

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

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_MEMORY_H
