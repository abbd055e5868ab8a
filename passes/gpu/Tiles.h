// Chooses how a matrix product is shared among blocks and warps.

#ifndef QOPT_PASSES_GPU_TILES_H
#define QOPT_PASSES_GPU_TILES_H

#include "dialects/qnn/Size.h"
#include "passes/gpu/Architecture.h"

namespace qopt::simt {

constexpr int64_t kWarpSize = 32;
/// The widest access that one thread can make.
constexpr int64_t kVectorBytes = 16;
/// The depth that one stage of shared memory holds.
constexpr int64_t kStageDepth = 64;

/// `batches` products of `rows x depth` unsigned bytes and `columns x depth`
/// signed ones, each minus its zero point.
struct Product {
  Size batches, rows, columns, depth;
  int64_t resultBytes;
  int32_t lhsZeroPoint = 0, rhsZeroPoint = 0;
  /// Whether an image's sizes are open, and so take registers.
  bool hasOpenImage = false;

  Size getSteps() const { return divideUp(depth, kStageDepth); }
};

/// The part of the result that one block computes.
struct Tile {
  int64_t rows, columns, warpRows, warpColumns, stages;

  int64_t getThreads() const {
    return rows / warpRows * (columns / warpColumns) * kWarpSize;
  }
  int64_t getStageBytes() const { return (rows + columns) * kStageDepth; }
  Size countBlocks(const Product &product) const;
};

Tile chooseTile(const Product &product, const Architecture &architecture);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_TILES_H
