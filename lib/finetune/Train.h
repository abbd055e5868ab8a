// Trains a simulation, block by block, to give the float model's tensors.

#ifndef QOPT_LIB_FINETUNE_TRAIN_H
#define QOPT_LIB_FINETUNE_TRAIN_H

#include "lib/data/SampleStore.h"

#include "mlir/IR/BuiltinOps.h"

#include <functional>

namespace qopt {

struct TrainingRun;

struct TrainingJob {
  /// Those of the commonest shapes are used.
  const SampleStore &samples;
  /// A block keeps what it has learned only if its error on these falls.
  const SampleStore &heldOut;
  /// For each block.
  int steps;
  int seed;
  /// The file to resume from, and to write after each block. May be empty.
  llvm::StringRef checkpoint;
  const TrainingRun &run;
  /// Called before each step, and may stop the work.
  std::function<llvm::Error()> poll;
};

struct TrainingResult {
  int64_t numBlocks = 0, numImproved = 0, numResumed = 0, numSamples = 0;
};

/// Changes the variables of `simulation`, which qopt-insert-fake-quant has made
/// of a copy of `floatModel`.
mlir::FailureOr<TrainingResult> trainBlocks(mlir::ModuleOp simulation,
                                            mlir::ModuleOp floatModel,
                                            const TrainingJob &job);

} // namespace qopt

#endif // QOPT_LIB_FINETUNE_TRAIN_H
