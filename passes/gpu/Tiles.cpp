#include "passes/gpu/Tiles.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using llvm::divideCeilSigned;

namespace qopt::simt {
namespace {

/// None needs over 96 KiB, which every architecture allows. A small tile's step
/// is short, so it takes more stages to cover the same latency.
constexpr Tile kTiles[] = {
    {128, 256, 64, 64, 4}, {128, 128, 64, 64, 4}, {128, 64, 32, 64, 4},
    {128, 32, 32, 32, 4},  {64, 64, 32, 32, 5},   {32, 64, 16, 32, 6},
    {32, 32, 16, 16, 8},
};

// Rough rates of one multiprocessor, per cycle. They are not measured.
constexpr int64_t kMultiplyAdds = 2560, kSharedBytes = 128, kCacheBytes = 32,
                  kFinishedResults = 8;
/// Cycles to fill the pipeline and to drain it, in which only another block can
/// work.
constexpr int64_t kBlockLatency = 2000;
constexpr int64_t kRegisterFile = 65536, kMaxRegisters = 255;

/// Sums, two sets of fragments, and addresses.
int64_t estimateRegisters(const Tile &tile, const Product &product) {
  int64_t edges = tile.warpRows + tile.warpColumns;
  bool sumsEdges = product.lhsZeroPoint != 0 || product.rhsZeroPoint != 0;
  return tile.warpRows * tile.warpColumns / kWarpSize + edges / 2 +
         (sumsEdges ? edges / 2 : 0) + (product.hasOpenImage ? 64 : 48);
}

int64_t estimateCycles(const Tile &tile, const Product &product,
                       const Architecture &architecture) {
  int64_t results = tile.rows * tile.columns;
  int64_t fragmentBytes = tile.getThreads() / kWarpSize *
                          (tile.warpRows + tile.warpColumns) * kStageDepth;
  int64_t step =
      std::max({results * kStageDepth / kMultiplyAdds,
                (fragmentBytes + tile.getStageBytes()) / kSharedBytes,
                tile.getStageBytes() / kCacheBytes});
  int64_t resident = std::min(
      kRegisterFile / (tile.getThreads() * estimateRegisters(tile, product)),
      architecture.sharedKib * int64_t{1024} /
          (tile.stages * tile.getStageBytes()));
  int64_t blocks = divideCeilSigned(tile.countBlocks(product).estimate(),
                                    int64_t{architecture.multiprocessors});
  return blocks * (product.getSteps().estimate() * step +
                   results / kFinishedResults) +
         divideCeilSigned(blocks, resident) * kBlockLatency;
}

} // namespace

Size Tile::countBlocks(const Product &product) const {
  return product.batches * divideUp(product.rows, rows) *
         divideUp(product.columns, columns);
}

Tile chooseTile(const Product &product, const Architecture &architecture) {
  llvm::SmallVector<Tile> tiles;
  for (Tile tile : kTiles) {
    tile.stages = std::min(tile.stages, product.getSteps().estimate() + 1);
    if (estimateRegisters(tile, product) <= kMaxRegisters)
      tiles.push_back(tile);
  }
  return *llvm::min_element(tiles, [&](const Tile &a, const Tile &b) {
    return estimateCycles(a, product, architecture) <
           estimateCycles(b, product, architecture);
  });
}

} // namespace qopt::simt
