// The main loop of the products that run on mma.sync.

#ifndef QOPT_PASSES_GPU_TILEDPRODUCT_H
#define QOPT_PASSES_GPU_TILEDPRODUCT_H

#include "passes/gpu/Epilogue.h"

namespace qopt::simt {

/// Where 16 aligned bytes of an operand come from.
struct Chunk {
  mlir::Value buffer;
  Int offset;
  /// Zeros take their place unless this holds. Null if it always does.
  mlir::Value exists;
  /// Whether many threads read the same bytes, so that they should be cached.
  bool isReused = false;
};

/// Finds the chunk of one row at the depth `within` of a step.
using RowReader = std::function<Chunk(Int step, Int within)>;
/// Prepares, ahead of the loop, to read a row of an operand.
using OperandReader = llvm::function_ref<RowReader(Int batch, Int row)>;

/// Receives all of a thread's runs that start at `column`. It may read at any
/// of them, but must write only those that are inside.
using RunWriter =
    llvm::function_ref<void(Int batch, Int column, llvm::ArrayRef<Run> runs)>;

/// `k` must have the blocks and threads that `tile` gives.
void buildTiledProduct(Kernel &k, const Product &product, const Tile &tile,
                       OperandReader lhs, OperandReader rhs, RunWriter write);

/// Whether the product reaches the depth `within` of a step, or null if it
/// always does.
mlir::Value isWithinDepth(const Product &product, Int step, Int within);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_TILEDPRODUCT_H
