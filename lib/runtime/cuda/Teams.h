// How many blocks a kernel gets whose blocks loop over tiles.

#ifndef QOPT_LIB_RUNTIME_CUDA_TEAMS_H
#define QOPT_LIB_RUNTIME_CUDA_TEAMS_H

#include <algorithm>
#include <cstdint>

namespace qopt::runtime::cuda {

/// Each team of `team` blocks takes some of `rounds` equal parts of the work,
/// and a multiprocessor holds one block. Gives the number of teams that ends
/// soonest.
inline int64_t countTeams(int64_t team, int64_t rounds,
                          int64_t multiprocessors) {
  auto divideUp = [](int64_t a, int64_t b) { return (a + b - 1) / b; };
  // To start a block takes about as long as one part.
  auto estimate = [&](int64_t teams) {
    return divideUp(teams * team, multiprocessors) *
           (divideUp(rounds, teams) + 1);
  };
  int64_t best = std::clamp<int64_t>(multiprocessors / team, 1,
                                     std::max<int64_t>(rounds, 1));
  for (int64_t teams = best + 1; teams <= std::min(rounds, multiprocessors);
       ++teams)
    if (estimate(teams) < estimate(best))
      best = teams;
  return best;
}

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_TEAMS_H
