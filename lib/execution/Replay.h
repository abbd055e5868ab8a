// Turns a model that runs in stages into a plain one, by what it did in a run.

#ifndef QOPT_LIB_EXECUTION_REPLAY_H
#define QOPT_LIB_EXECUTION_REPLAY_H

#include "lib/execution/Runner.h"

#include <map>

namespace qopt {

/// By the `id` of each control op that was reached: a choice's condition, or a
/// loop's number of passes. In a loop, the first pass counts.
using Path = std::map<int64_t, int64_t>;

class PathFinder {
public:
  explicit PathFinder(mlir::ModuleOp model);

  mlir::FailureOr<Path> find(llvm::ArrayRef<Tensor> inputs);

private:
  mlir::OwningOpRef<mlir::ModuleOp> watched;
  Path path;
  Runner runner;
};

/// Leaves the branches of `path`, and of each loop its first pass, which stands
/// for all. Results after the first `numResults` may lie in branches, and those
/// in others become empty.
void followPath(mlir::ModuleOp model, const Path &path,
                size_t numResults = SIZE_MAX);

/// A copy of `model` with the shapes of `inputs`, and with the path and the
/// sizes that they lead to. Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> specializeFor(mlir::ModuleOp model,
                                                llvm::ArrayRef<Tensor> inputs);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_REPLAY_H
