// Threads that wait for tasks by spinning, for the length of one inference.

#ifndef QOPT_LIB_RUNTIME_TEAM_H
#define QOPT_LIB_RUNTIME_TEAM_H

#include "lib/runtime/Abi.h"
#include "lib/runtime/TeamSize.h"

#include <atomic>
#include <vector>

namespace qopt::runtime {

/// Each member has the same share of every task, so its data stays in its
/// cache. One that finishes early takes pieces of its neighbour's, and the
/// leader those of all, so that it never waits for a member that has not
/// started.
class Team {
public:
  explicit Team(int capacity) : shares(capacity) {}

  /// These four are for the leader, which is member 0.
  void setSize(int members) { size = members; }
  void run(Task task, void *const *buffers, int64_t extent);
  void dismiss() { round.store(kDismissed, std::memory_order_release); }
  /// The time that it has spent on long waits for the others.
  Clock::duration getWaited() const { return waited; }

  /// Returns once the team is dismissed.
  void serve(int member);

private:
  static constexpr int64_t kPieces = 8, kDismissed = -1;

  void work(int member, int64_t ownRound);

  /// The pieces taken in all rounds so far, so that a member that is late for a
  /// round can take none of the next.
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> taken = 0;
  };
  std::vector<Share> shares;
  int size = 1;
  Clock::duration waited = {};

  alignas(kAlignment) std::atomic<int64_t> round = 0;
  Task currentTask = nullptr;
  void *const *currentBuffers = nullptr;
  int64_t currentExtent = 0;

  alignas(kAlignment) std::atomic<int64_t> finished = 0;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_TEAM_H
