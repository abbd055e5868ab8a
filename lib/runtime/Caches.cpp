#include "lib/runtime/Caches.h"

#include "lib/runtime/Failure.h"

#include <algorithm>
#include <cstring>

namespace qopt::runtime {

static size_t countCacheBytes(size_t bytes, int64_t times) {
  if (__builtin_mul_overflow(bytes, times, &bytes) || bytes > PTRDIFF_MAX)
    throw std::bad_alloc();
  return bytes;
}

void Caches::add(std::vector<int64_t> shape, size_t elementBytes,
                 int64_t batch) {
  if (batch < 1)
    throw Failure(QOPT_ERROR_ARGUMENT, "a state needs a batch of at least 1");
  shape[0] = 0;
  std::replace(shape.begin(), shape.end(), int64_t{-1}, batch);
  for (size_t axis = 1; axis < shape.size(); ++axis)
    elementBytes = countCacheBytes(elementBytes, shape[axis]);
  caches.push_back({std::move(shape), elementBytes});
}

void Caches::reserve(const std::vector<int64_t> &lengths) {
  reserved = lengths.front();
  if (static_cast<size_t>(std::count(lengths.begin(), lengths.end(),
                                     reserved)) != caches.size())
    throw Failure(QOPT_ERROR_ARGUMENT,
                  "the model's caches grow by different amounts");
  for (Cache &cache : caches) {
    if (cache.memory && reserved <= cache.capacity)
      continue;
    // Pages that are not written yet take no memory.
    constexpr int64_t kFirstCapacity = 4096;
    int64_t capacity = std::max({reserved, 2 * cache.capacity, kFirstCapacity});
    AlignedMemory memory =
        allocateAligned(countCacheBytes(cache.entryBytes, capacity));
    if (!memory)
      throw std::bad_alloc();
    if (cache.memory)
      std::memcpy(memory.get(), cache.memory.get(),
                  cache.shape[0] * cache.entryBytes);
    cache.memory = std::move(memory);
    cache.capacity = capacity;
  }
}

void Caches::setLength(int64_t length) {
  for (Cache &cache : caches)
    cache.shape[0] = length;
}

void Caches::truncate(size_t length) {
  if (length > static_cast<size_t>(getLength()))
    throw Failure(QOPT_ERROR_ARGUMENT,
                  "cannot cut a state of " + std::to_string(getLength()) +
                      " entries back to " + std::to_string(length));
  setLength(static_cast<int64_t>(length));
}

} // namespace qopt::runtime
