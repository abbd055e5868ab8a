// Runs a model that has only generated kernels, with each of its buffers
// against a page on which any access crashes.

#include "lib/runtime/OpenSizes.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

using namespace qopt::runtime;

static bool guardsEnds = false;
static std::vector<std::pair<void *, size_t>> mappings;

// NOLINTBEGIN(readability-identifier-naming): found by name.
extern "C" {
void *guarded_malloc(size_t bytes) {
  size_t page = getpagesize(), room = (bytes + page - 1) / page * page;
  auto *memory = static_cast<char *>(mmap(nullptr, room + 2 * page, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mappings.emplace_back(memory, room + 2 * page);
  mprotect(memory + page, room, PROT_READ | PROT_WRITE);
  // As floats these are NaN, which shows if one is used before it is written.
  std::memset(memory + page, -1, room);
  return memory + page + (guardsEnds ? room - bytes : 0);
}

/// Frees all buffers. New ones get their guard after them, or else before.
void start_anew(bool atEnds) {
  for (auto [memory, bytes] : mappings)
    munmap(memory, bytes);
  mappings.clear();
  guardsEnds = atEnds;
}

/// `table` is null for fixed shapes. Returns whether the model takes `dims`.
bool run_model(decltype(Program::run) run, const SizeTable *table,
               const int64_t *dims, void **ports, int numPorts) {
  std::vector<const void *> buffers(ports, ports + numPorts);
  OpenSizes sizes;
  if (table && sizes.compute(*table, {dims, dims + table->numDims}))
    return false;
  buffers.push_back(sizes.numbers.data());
  static bool holdsAll = true;
  Host host = {};
  // In two parts, as with two threads.
  host.runParallel = [](Host *, Task task, void *const *all, int64_t extent) {
    task(all, extent / 2, extent);
    task(all, 0, extent / 2);
  };
  host.check = [](Host *, int64_t holds, const char *) {
    holdsAll &= holds != 0;
  };
  run(buffers.data(), nullptr, &host);
  return holdsAll;
}
}
// NOLINTEND(readability-identifier-naming)
