// Loads, evaluates and stores runs of a loop nest in one thread.

#ifndef QOPT_PASSES_GPU_NEST_H
#define QOPT_PASSES_GPU_NEST_H

#include "passes/codegen/LoopNest.h"
#include "passes/gpu/Kernel.h"

namespace qopt::simt {

/// The size of the widest element that changes along a run.
int64_t getWidestBytes(const LoopNest &nest);

Values loadRun(Kernel &k, const LoopNest &nest, unsigned operand, Int along,
               Int across, int64_t count);
void storeRun(Kernel &k, const LoopNest &nest, unsigned operand, Int along,
              Int across, mlir::ValueRange values);
/// Copies the body. `elements` has one for each operand, or null if unused.
Values evaluateBody(Kernel &k, const LoopNest &nest,
                    llvm::ArrayRef<mlir::Value> elements, Int along,
                    Int across);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_NEST_H
