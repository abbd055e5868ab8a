#include "lib/runtime/cuda/Staging.h"

#include <algorithm>
#include <cstring>

namespace qopt::runtime::cuda {

char *Staging::reserve(size_t bytes) {
  if (bytes > capacity) {
    bytes = std::max(bytes, std::exchange(capacity, 0) * 5 / 4);
    pinned.reset();
    getDriver().cuMemAllocHost_v2(pinned.receive(), bytes);
    capacity = bytes;
  }
  return static_cast<char *>(static_cast<void *>(pinned));
}

void Staging::upload(Address to, const void *from, size_t bytes,
                     Handle stream) {
  const auto &copy = getDriver().cuMemcpyAsync;
  if (identify(from).type != 0)
    return copy(to, toAddress(from), bytes, stream);
  // The GPU fetches one piece while the host fills the next.
  constexpr size_t kPiece = 1 << 20;
  char *stage = reserve(bytes);
  for (size_t done = 0; done < bytes; done += kPiece) {
    size_t count = std::min(kPiece, bytes - done);
    std::memcpy(stage + done, static_cast<const char *>(from) + done, count);
    copy(to + done, toAddress(stage + done), count, stream);
  }
}

void Staging::startDownload(void *to, Address from, size_t bytes,
                            Handle stream) {
  target = identify(to).type != 0 ? nullptr : to;
  targetBytes = bytes;
  getDriver().cuMemcpyAsync(toAddress(target ? reserve(bytes) : to), from,
                            bytes, stream);
}

void Staging::finishDownload() {
  if (target)
    std::memcpy(std::exchange(target, nullptr), pinned, targetBytes);
}

} // namespace qopt::runtime::cuda
