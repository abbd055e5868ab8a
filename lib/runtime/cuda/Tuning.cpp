#include "lib/runtime/cuda/Tuning.h"

namespace qopt::runtime::cuda {

void TileTuner::add(const std::vector<LaunchTime> &times) {
  for (const LaunchTime &time : times) {
    std::string choice = time.launch->choice;
    if (choice.empty())
      continue;
    Best found{choice, time.seconds};
    Best &best =
        byProblem.try_emplace(choice.substr(0, choice.rfind(' ')), found)
            .first->second;
    if (found.seconds < best.seconds)
      best = found;
  }
}

std::string TileTuner::listFastest() const {
  std::string text = std::string(kTilesHeader) + '\n';
  for (const auto &[problem, best] : byProblem)
    text += best.choice + '\n';
  return text;
}

} // namespace qopt::runtime::cuda
