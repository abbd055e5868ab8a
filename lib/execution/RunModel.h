// The work of qopt-run: all samples through a model, and its timing.

#ifndef QOPT_LIB_EXECUTION_RUNMODEL_H
#define QOPT_LIB_EXECUTION_RUNMODEL_H

#include "lib/data/Samples.h"
#include "lib/execution/Runner.h"

namespace qopt {

struct Timing {
  double medianMs, minMs, maxMs;
};

/// After a warm-up. `runs` is at least 1.
mlir::FailureOr<Timing> benchmark(Runner &runner, llvm::ArrayRef<Tensor> inputs,
                                  unsigned runs);

struct RunResult {
  /// Each output has its batches stacked on axis 0. If their other dimensions
  /// differ, each batch is a tensor of its own, named `output/batch`.
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
  /// Of the first batch, after a warm-up.
  std::optional<Timing> timing;
  /// That batch, if it was timed or asked for.
  std::vector<Tensor> firstInputs;
};

/// `samples` is null for a model without inputs. `areRowsApart` says that it
/// comes from `openInPieces`.
mlir::FailureOr<RunResult> runSamples(Runner &runner, SampleStream *samples,
                                      unsigned timedRuns, bool areRowsApart,
                                      bool keepsFirst = false);

/// Prints a tensor's name, type, shape and first values.
void printTensor(llvm::raw_ostream &os, llvm::StringRef name,
                 const Tensor &tensor);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_RUNMODEL_H
