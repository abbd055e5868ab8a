// What the options of the tools and of the Python package set.

#ifndef QOPT_LIB_DRIVER_SETTINGS_H
#define QOPT_LIB_DRIVER_SETTINGS_H

#include "lib/data/Samples.h"
#include "lib/execution/Lowered.h"
#include "lib/onnx/Import.h"
#include "passes/prepare/Passes.h"
#include "passes/train/Finetuning.h"

namespace qopt {

/// Options.cpp says what each field means.
struct Settings {
  ImportOptions import;
  ImageOptions images;

  std::string table;
  std::vector<std::string> shards;
  ConfigOptions config;
  std::vector<std::string> plugins;

  std::optional<double> minSqnr, maxDrop, maxKl, maxTime;
  int maxTrials = 100;
  std::string journal, savedConfig, report;

  std::optional<Finetuning> finetune;
  int finetuneSteps = 1000, seed = 0;
  bool powerOfTwo = false, freezeActivations = false;
  std::string checkpoint;

  bool externalData = false;
  std::optional<Target> target;
  llvm::StringRef gpuArch;
  std::string gpuTiles;
  int gpuTileRank = 0, device = 0;
  std::string cpu = "native";
  bool keepsState = false;
  /// 0 is all cores.
  int threads = 0;

  /// Whether the user has stated one. `--min-sqnr 0` asks for none at all.
  bool hasGoal() const { return minSqnr > 0 || maxDrop || maxKl; }
  bool hasDefaultGoal() const { return !minSqnr && !maxDrop && !maxKl; }
  bool hasAnyGoal() const { return hasGoal() || hasDefaultGoal(); }
  bool wantsPage() const {
    return llvm::StringRef(report).ends_with_insensitive(".html");
  }
  Machine getMachine() const {
    return {target.value_or(Target::OneDnn),
            gpuArch,
            Purpose::Run,
            /*isCached=*/true,
            gpuTiles,
            gpuTileRank,
            device};
  }
};

} // namespace qopt

#endif // QOPT_LIB_DRIVER_SETTINGS_H
