// The keys and values that a decoder keeps between runs.

#ifndef QOPT_LIB_RUNTIME_CACHES_H
#define QOPT_LIB_RUNTIME_CACHES_H

#include "lib/runtime/Memory.h"

#include <vector>

namespace qopt::runtime {

/// The names of a model's last inputs and outputs start with this if they are
/// its caches, as qopt-keep-caches leaves them.
constexpr const char *kStatePrefix = "state:";

/// Each has its entries along axis 0, and is both an input and an output.
class Caches {
public:
  Caches() = default;
  Caches(const Caches &) = delete;
  Caches &operator=(const Caches &) = delete;

  /// Any other open dimension of `shape` gets the size `batch`. Throws on
  /// failure, as the next two do.
  void add(std::vector<int64_t> shape, size_t elementBytes, int64_t batch);
  /// Makes room for the outputs, of which `lengths` has each one's entries.
  void reserve(const std::vector<int64_t> &lengths);
  /// After a run, those become the inputs.
  void accept() { setLength(reserved); }
  void truncate(size_t length);

  size_t size() const { return caches.size(); }
  int64_t getLength() const { return caches.front().shape[0]; }
  const std::vector<int64_t> &getShape(size_t i) const {
    return caches[i].shape;
  }
  void *getData(size_t i) const { return caches[i].memory.get(); }

private:
  struct Cache {
    std::vector<int64_t> shape;
    size_t entryBytes;
    int64_t capacity = 0;
    AlignedMemory memory = nullptr;
  };
  void setLength(int64_t length);

  std::vector<Cache> caches;
  int64_t reserved = 0;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_CACHES_H
