// Chooses how a matrix product is shared among blocks and warps.

#ifndef QOPT_PASSES_GPU_TILES_H
#define QOPT_PASSES_GPU_TILES_H

#include "dialects/qnn/Size.h"
#include "passes/gpu/Architecture.h"

namespace qopt::simt {

constexpr int64_t kWarpSize = 32;
/// The widest access that one thread can make.
constexpr int64_t kVectorBytes = 16;
/// The bytes of a row that one instruction of the tensor cores multiplies.
constexpr int64_t kMmaBytes = 32;
/// The bytes of a row that one stage of a `Tile` holds.
constexpr int64_t kStageBytes = 2 * kMmaBytes;
/// A thread of the attention kernel keeps half a row of results in registers.
constexpr int64_t kMaxHeadWidth = 128;
/// The int8 multiply-adds that take as long as one in tf32.
constexpr int64_t kTf32Cost = 4;

/// Whether a float product of this depth keeps all bits, with plain
/// multiply-adds. Tensor cores would gain it nothing, and such products often
/// compute positions or angles, for which tf32 is too coarse.
inline bool isShallow(const Size &depth) {
  constexpr int64_t kMinTf32Depth = 16;
  return depth.isFixed() && depth.get() < kMinTf32Depth;
}

/// `batches` products of `rows x depth` and `columns x depth` matrices: floats,
/// or unsigned and signed bytes that are each less their zero point.
struct Product {
  Size batches, rows, columns, depth;
  int64_t operandBytes, resultBytes;
  int32_t lhsZeroPoint = 0, rhsZeroPoint = 0;
  /// Whether an image's sizes are open, and so take registers.
  bool hasOpenImage = false;
  /// Whether the right side's floats are tf32 already.
  bool isRhsRounded = false;

  bool isFloat() const { return operandBytes > 1; }
  int64_t getStageDepth() const { return kStageBytes / operandBytes; }
  Size getSteps() const { return divideUp(depth, getStageDepth()); }
  /// In int8 multiply-adds of the same time.
  Size countWork() const {
    return batches * rows * columns * depth * (isFloat() ? kTf32Cost : 1);
  }
};

/// The part of the result that one block computes with mma.sync.
struct Tile {
  int64_t rows, columns, warpRows, warpColumns, stages;

  /// Such as "128x64".
  std::string getName() const;
  int64_t getThreads() const {
    return rows / warpRows * (columns / warpColumns) * kWarpSize;
  }
  int64_t getStageBytes() const { return (rows + columns) * kStageBytes; }
  Size countBlocks(const Product &product) const;
};

/// The one that is estimated to be fastest is first.
llvm::SmallVector<Tile> rankTiles(const Product &product,
                                  const Architecture &architecture);

constexpr int64_t kWarpgroupSize = 4 * kWarpSize;
/// Those of one wgmma.
constexpr int64_t kWarpgroupRows = 64;

/// How TMA brings a product's left side: `steps` times `bytes` of each row.
struct Stream {
  int64_t steps, bytes;
  /// What the epilogue reads for each result, such as a residual.
  int64_t addendBytes;
};

/// The part of the result that one block computes at a time with wgmma.
struct StreamedTile {
  /// The warpgroups share the rows.
  int64_t rows, columns, warpgroups;
  /// Whether the block's weights are loaded once, rather than with each stage.
  bool keepsWeights = false;
  int64_t stages = 0;

  /// Such as "128x64w2", with an "r" if it keeps its weights.
  std::string getName() const;
  /// What a thread that multiplies gets, and one that does not.
  int64_t getRegisters() const;
  int64_t getLoaderRegisters() const { return warpgroups == 2 ? 40 : 32; }
  /// Whether a thread has room to load its addends before it multiplies.
  bool fetchesEarly(const Stream &stream) const;
  int64_t getStageBytes(const Stream &stream) const {
    return (rows + (keepsWeights ? 0 : columns)) * stream.bytes;
  }
  int64_t getKeptBytes(const Stream &stream) const {
    return keepsWeights ? stream.steps * columns * stream.bytes : 0;
  }
};

/// The shared memory that a streamed tile leaves for barriers and constants.
constexpr int64_t kSpareSharedBytes = 6144;

llvm::SmallVector<StreamedTile>
rankStreamedTiles(const Product &product, const Stream &stream,
                  const Architecture &architecture);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_TILES_H
