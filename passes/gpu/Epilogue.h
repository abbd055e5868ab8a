// Emits a layer's epilogue region on a thread's sums, for any main loop.

#ifndef QOPT_PASSES_GPU_EPILOGUE_H
#define QOPT_PASSES_GPU_EPILOGUE_H

#include "dialects/kernel/KernelOps.h"
#include "passes/gpu/Kernel.h"

namespace qopt::simt {

/// Beside this number a float has no fraction, and its lowest bits count in
/// ones. So a sum with it rounds, at several times the rate of a conversion.
constexpr float kWholeNumbers = 0x1.8p23F;

/// To a float, for a 32-bit integer of no more than 22 bits.
mlir::Value convertSmall(Kernel &k, mlir::Value whole);

/// The sums of neighbouring columns in one row.
struct Run {
  Int row;
  mlir::Value isInside;
  Values sums;
  /// What `Epilogue::fetch` gave for it, if that was called.
  llvm::SmallVector<Values, 0> addends = {};
};

/// The operands of `op`'s epilogue that differ for each result.
Values listAddends(kernel::LayerOpInterface op);

/// What decides the best tile for `op`, as text.
std::string describeProblem(kernel::LayerOpInterface op);

class Epilogue {
public:
  /// `op` has an epilogue region.
  Epilogue(Kernel &k, kernel::LayerOpInterface op);

  /// The first `threads` threads copy the constants of the columns from `first`
  /// to shared memory, up to `maxBytes`. They must then pass a barrier.
  void stageConstants(Int first, int64_t count, int64_t threads,
                      int64_t maxBytes);
  /// Loads the addends of `count` results ahead of their sums.
  void fetch(Int column, int64_t count, llvm::MutableArrayRef<Run> runs);
  /// Stores the results for `runs`, which start at `column` of the last axis.
  /// Their rows count through all the other axes.
  void write(Int column, llvm::ArrayRef<Run> runs);

private:
  Values loadOperand(mlir::Value buffer, Int row, Int column, int64_t count);
  /// `count` elements of it from position `first` of `run`.
  Values readOperand(mlir::Value buffer, const Run &run, Int column,
                     int64_t first, int64_t count);
  /// With `packs`, it leaves out the last op, a rounding.
  mlir::Value evaluate(mlir::ValueRange elements, bool packs);

  Kernel &k;
  kernel::LayerOpInterface op;
  Sizes shape;
  Values addends;
  llvm::DenseMap<mlir::Operation *, mlir::Value> tables;
  /// By their buffer. They start at the column `firstStaged`.
  llvm::DenseMap<mlir::Value, mlir::Value> staged;
  Int firstStaged = {};
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_EPILOGUE_H
