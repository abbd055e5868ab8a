#include "lib/runtime/TeamSize.h"

#include <algorithm>

namespace qopt::runtime {

int TeamSize::choose(int wanted, Clock::time_point now) const {
  return std::min(wanted, now < pauseEnd ? reduced : cores);
}

void TeamSize::record(int size, Clock::time_point start, Clock::time_point end,
                      Clock::duration waited) {
  // Shorter waits come from uneven work, or from waking a thread.
  constexpr std::chrono::milliseconds kLeastStall{1};
  stalls <<= 1;
  stalls[0] = waited >= kLeastStall && 4 * waited >= end - start;
  // Any machine has a single stall now and then.
  if (stalls.count() < 2)
    return;
  stalls.reset();
  // Each return to the full size risks more stalls, so those become rarer
  // while the cores stay busy.
  if (end >= pauseEnd)
    pause = end < pauseEnd + pause
                ? std::min<Clock::duration>(2 * pause, kLongestPause)
                : kShortestPause;
  reduced = std::max(1, size * 3 / 4);
  pauseEnd = end + pause;
}

} // namespace qopt::runtime
