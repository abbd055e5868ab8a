// Chooses, rounds and raises the layers that have their weights in blocks.

#ifndef QOPT_LIB_TUNING_BLOCKS_H
#define QOPT_LIB_TUNING_BLOCKS_H

#include "lib/tuning/MeetGoal.h"
#include "lib/tuning/Vocabulary.h"
#include "passes/quantize/BlockLayers.h"

namespace qopt {

/// Gives `block_size` to the layers that have blocks by default. The other
/// layers of a language model then stay in float.
void chooseBlockLayers(mlir::ModuleOp model, bool isLanguageModel);
/// What a language model should reach if the user states no goal.
double getDefaultDivergence(mlir::ModuleOp model);

/// Scales the dense layers by what they read in `samples`, and rounds those of
/// up to 4 bits.
mlir::LogicalResult roundBlocks(mlir::ModuleOp model,
                                const SampleStore &samples,
                                const std::function<llvm::Error()> &poll);

/// What each of `layers` adds to the divergence, or without a vocabulary to the
/// outputs' noise. Only their ratios matter.
mlir::FailureOr<std::vector<double>>
estimateBlockNoise(mlir::ModuleOp model, llvm::ArrayRef<BlockLayer> layers,
                   const SensitivityJob &job,
                   const std::optional<Vocabulary> &vocabulary);

struct BlockOutcome {
  SearchSummary summary;
  /// Those that are float now, and those that have 8 bits.
  std::vector<RaisedLayer> raised;
  std::vector<std::string> widened;
};

/// Raises layers to 8 bits or to float until the goal is met, while all that
/// have no blocks are float.
mlir::FailureOr<BlockOutcome>
raiseBlockLayers(mlir::ModuleOp model, const GoalContext &context,
                 const std::optional<Vocabulary> &vocabulary);

/// That of the tensor which `reader` leads to.
std::string getLayerName(mlir::Operation *reader);

} // namespace qopt

#endif // QOPT_LIB_TUNING_BLOCKS_H
