#include "lib/runtime/Team.h"

#include <thread>

namespace qopt::runtime {

/// After a while it gives way, as the awaited thread may need this core.
/// Returns for how long it did.
template <typename Condition>
static Clock::duration spinUntil(Condition isMet) {
  constexpr int kPatience = 1 << 10;
  for (int spins = 0; spins < kPatience; ++spins) {
    if (isMet())
      return {};
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  Clock::time_point start = Clock::now();
  while (!isMet())
    std::this_thread::yield();
  return Clock::now() - start;
}

void Team::run(Task task, void *const *buffers, int64_t extent) {
  currentTask = task;
  currentBuffers = buffers;
  currentExtent = extent;
  int64_t next = round.load(std::memory_order_relaxed) + 1;
  round.store(next, std::memory_order_release);
  work(0, next);
  waited += spinUntil([&] {
    return finished.load(std::memory_order_acquire) == next * size * kPieces;
  });
}

void Team::serve(int member) {
  for (int64_t served = 0;;) {
    int64_t last = served;
    spinUntil([&] {
      served = round.load(std::memory_order_acquire);
      return served != last;
    });
    if (served == kDismissed)
      return;
    work(member, served);
  }
}

void Team::work(int member, int64_t ownRound) {
  int64_t done = 0, pieces = size * kPieces;
  for (int step = 0; step < (member == 0 ? size : 2); ++step) {
    int owner = (member + step) % size;
    std::atomic<int64_t> &taken = shares[owner].taken;
    for (int64_t next = taken.load(std::memory_order_relaxed);
         next < ownRound * kPieces;) {
      if (!taken.compare_exchange_weak(next, next + 1,
                                       std::memory_order_relaxed))
        continue;
      int64_t piece = owner * kPieces + next++ % kPieces;
      int64_t begin = currentExtent * piece / pieces;
      int64_t end = currentExtent * (piece + 1) / pieces;
      if (begin < end)
        currentTask(currentBuffers, begin, end);
      ++done;
    }
  }
  if (done > 0)
    finished.fetch_add(done, std::memory_order_release);
}

} // namespace qopt::runtime
