// Chooses how many threads a run gets. A thread that has lost its core holds up
// the others for a whole time slice, so fewer threads are then faster.

#ifndef QOPT_LIB_RUNTIME_TEAMSIZE_H
#define QOPT_LIB_RUNTIME_TEAMSIZE_H

#include <bitset>
#include <chrono>

namespace qopt::runtime {

using Clock = std::chrono::steady_clock;

class TeamSize {
public:
  explicit TeamSize(int cores) : cores(cores) {}

  int choose(int wanted, Clock::time_point now) const;
  /// Of a run by `size` threads, whose leader spent `waited` on the others.
  void record(int size, Clock::time_point start, Clock::time_point end,
              Clock::duration waited);

private:
  static constexpr std::chrono::milliseconds kShortestPause{250},
      kLongestPause{4000};

  int cores;
  /// Which of the latest runs stalled.
  std::bitset<16> stalls;
  /// Until the pause ends, runs have the reduced size.
  int reduced = 1;
  Clock::duration pause = kShortestPause;
  Clock::time_point pauseEnd = Clock::time_point::min();
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_TEAMSIZE_H
