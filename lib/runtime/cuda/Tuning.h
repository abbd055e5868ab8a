// Picks each layer's tile by the times that its candidates took.

#ifndef QOPT_LIB_RUNTIME_CUDA_TUNING_H
#define QOPT_LIB_RUNTIME_CUDA_TUNING_H

#include "lib/runtime/cuda/Launch.h"

#include <map>

namespace qopt::runtime::cuda {

/// The first line of a file of tiles. Each further line has a problem, a space
/// and a tile.
constexpr const char *kTilesHeader = "qopt tiles 1";

/// How many of each layer's best estimated tiles are worth timing.
constexpr int kTunedRanks = 4;

struct LaunchTime {
  const Launch *launch;
  double seconds;
  /// Of the device's peak rates of multiply-adds, and of memory.
  double rateShare, memoryShare;
};

class TileTuner {
public:
  /// Takes the times of one compilation of the model.
  void add(const std::vector<LaunchTime> &times);
  /// The text of a file of tiles.
  std::string listFastest() const;

private:
  struct Best {
    std::string choice;
    double seconds;
  };
  std::map<std::string, Best> byProblem;
};

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_TUNING_H
