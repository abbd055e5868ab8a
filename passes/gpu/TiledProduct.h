// The main loop of every tensor-core kernel.

#ifndef QOPT_PASSES_GPU_TILEDPRODUCT_H
#define QOPT_PASSES_GPU_TILEDPRODUCT_H

#include "passes/gpu/Kernel.h"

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

/// Finds the chunk of one row at the depth `step * kStageDepth + within`.
using RowReader = std::function<Chunk(Int step, Int within)>;
/// Prepares, ahead of the loop, to read a row of an operand.
using OperandReader = llvm::function_ref<RowReader(Int batch, Int row)>;

/// The sums of neighbouring columns in one row.
struct Run {
  Int row;
  mlir::Value isInside;
  Values sums;
};
/// Receives all of a thread's runs that start at `column`. It may read at any
/// of them, but must write only those that are inside.
using RunWriter =
    llvm::function_ref<void(Int batch, Int column, llvm::ArrayRef<Run> runs)>;

/// Such as "128x64".
std::string getTileName(const Tile &tile);

/// `k` must have the blocks and threads that `tile` gives.
void buildTiledProduct(Kernel &k, const Product &product, const Tile &tile,
                       OperandReader lhs, OperandReader rhs, RunWriter write);

/// Whether the depth `step * kStageDepth + within` is below `depth`, or null if
/// that always holds.
mlir::Value isWithinDepth(const Size &depth, Int step, Int within);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_TILEDPRODUCT_H
