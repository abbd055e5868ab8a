// Loads, evaluates and stores runs of a loop nest in one thread.

#ifndef QOPT_PASSES_GPU_NEST_H
#define QOPT_PASSES_GPU_NEST_H

#include "passes/codegen/LoopNest.h"
#include "passes/gpu/Kernel.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

namespace qopt::simt {

/// The size of the widest element that changes along a run.
int64_t getWidestBytes(const LoopNest &nest);

Values loadRun(Kernel &k, const LoopNest &nest, unsigned operand, Int along,
               Int across, int64_t count);
void storeRun(Kernel &k, const LoopNest &nest, unsigned operand, Int along,
              Int across, mlir::ValueRange values);

/// Copies the body for each position of a run.
class RunEvaluator {
public:
  /// `runLoop`, if given, is the only loop that changes within the run.
  RunEvaluator(Kernel &k, const LoopNest &nest, Int first, Int across,
               int64_t count, std::optional<unsigned> runLoop = std::nullopt)
      : k(k), nest(nest), first(first), across(across), count(count),
        runLoop(runLoop) {}

  /// For each `position` in order. `elements` has one for each operand, or null
  /// if that is unused.
  Values evaluate(llvm::ArrayRef<mlir::Value> elements, int64_t position);

private:
  bool isShared(mlir::Operation *op) const;
  bool isShared(mlir::Value value) const;
  void gather(mlir::memref::LoadOp load);

  Kernel &k;
  const LoopNest &nest;
  Int first, across;
  int64_t count;
  std::optional<unsigned> runLoop;
  mlir::IRMapping mapping;
  /// The ops whose result is the same at every position.
  llvm::DenseSet<mlir::Operation *> shared;
  /// The results of the ops that one load computed for the whole run.
  llvm::DenseMap<mlir::Operation *, Values> gathered;
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_NEST_H
