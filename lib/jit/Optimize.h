// LLVM's optimizer, spent where it pays.

#ifndef QOPT_LIB_JIT_OPTIMIZE_H
#define QOPT_LIB_JIT_OPTIMIZE_H

#include "llvm/Passes/OptimizationLevel.h"
#include "llvm/Target/TargetMachine.h"

namespace qopt {

/// Runs the usual pipeline of `level` on scalar loops. Vector kernels and lists
/// of calls are only tidied.
void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              llvm::OptimizationLevel level);

} // namespace qopt

#endif // QOPT_LIB_JIT_OPTIMIZE_H
