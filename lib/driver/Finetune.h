// What `--finetune` does in the place of rounding to nearest.

#ifndef QOPT_LIB_DRIVER_FINETUNE_H
#define QOPT_LIB_DRIVER_FINETUNE_H

#include "lib/driver/Settings.h"
#include "lib/report/Report.h"
#include "lib/tuning/Judge.h"

namespace qopt {

/// Gives 8 bits to the inputs of the first and last layers of a prepared model,
/// if they have fewer by default. Returns whether any changed.
bool widenOuterActivations(mlir::ModuleOp model);

/// As on a command line.
std::string formatFinetuningFlags(const Settings &settings);

struct FinetuningContext {
  const Settings &settings;
  /// From the balanced model to the finished one, with no training.
  const PipelineBuilder &round;
  bool forOnnx;
  const Judge &judge;
  TrainingJob job;
};

/// Makes the balanced float `model` a quantized one: the fine-tuned, unless the
/// judge finds it worse.
mlir::FailureOr<Report::Finetuned> finetune(mlir::ModuleOp model,
                                            const FinetuningContext &context);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_FINETUNE_H
