// Compares the GPU's kernels with the CPU's, one by one.

#ifndef QOPT_LIB_EXECUTION_VERIFYGPU_H
#define QOPT_LIB_EXECUTION_VERIFYGPU_H

#include "lib/execution/Lowered.h"

namespace qopt {

/// Gives the number of tensors that agree, or an error that names the first
/// layer that differs. The CPU computes each from the GPU's earlier tensors, so
/// differences of rounding do not add up.
mlir::FailureOr<size_t> verifyOnGpu(mlir::ModuleOp model, Machine machine,
                                    llvm::ArrayRef<Tensor> inputs);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_VERIFYGPU_H
