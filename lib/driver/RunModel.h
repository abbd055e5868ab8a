// The work of qopt-run: all samples through a model, and its timing.

#ifndef QOPT_LIB_DRIVER_RUNMODEL_H
#define QOPT_LIB_DRIVER_RUNMODEL_H

#include "lib/data/Samples.h"
#include "lib/execution/Executable.h"

namespace qopt {

struct RunResult {
  /// Each output, with the batches stacked on axis 0.
  std::vector<Tensor> outputs;
  std::vector<Tensor> firstBatch;
};

/// `samples` is null for a model without inputs.
mlir::FailureOr<RunResult> runModel(mlir::MLIRContext *context,
                                    Executable &executable,
                                    SampleStream *samples);

struct Timing {
  double medianMs, minMs, maxMs;
};

/// Times `runs` inferences on one batch, after a warm-up.
mlir::FailureOr<Timing> benchmark(Executable &executable,
                                  llvm::ArrayRef<Tensor> inputs, unsigned runs);

/// Prints a tensor's name, type, shape and first values.
void printTensor(llvm::raw_ostream &os, llvm::StringRef name,
                 const Tensor &tensor);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_RUNMODEL_H
