// Cuts a model into stages wherever a value decides a size or a path. Each
// stage is an ordinary model, and a script runs them.

#ifndef QOPT_LIB_EXECUTION_STAGES_H
#define QOPT_LIB_EXECUTION_STAGES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace qopt {

struct Stages {
  /// As in `runtime::Script`.
  std::vector<int64_t> words;
  size_t numSlots = 0;
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> models;
};

bool needsStages(mlir::ModuleOp model);
/// The weights of `model` must outlive the result.
mlir::FailureOr<Stages> cutIntoStages(mlir::ModuleOp model);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_STAGES_H
